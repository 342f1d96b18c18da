import {
  closeSync,
  constants,
  fstatSync,
  ftruncateSync,
  openSync,
  readSync,
  renameSync,
  writeSync,
} from 'node:fs';

import { type Arrival, type Batch, toNanosecond } from './events.js';

/** Perfetto still opens this much in a browser. A full file becomes FILE.earlier, so the end of a job is always there. */
const MAX_FILE_BYTES = 256 * 2 ** 20;
/** A call that some rank never reports is forgotten after one to two generations. */
const ARRIVALS_PER_GENERATION = 2 ** 17;
const TAIL = '\n]}\n';
/** Keeps a wait strictly inside its call, so that viewers nest it there. In microseconds. */
const INSET = 0.001;

/** Each rank waited from its own start until the last one's, or as long as its call lasted. */
function lateness(arrivals: readonly Arrival[]): object[] {
  const last = arrivals.reduce((a, b) => (b.start > a.start ? b : a));
  return arrivals.flatMap(({ start, end, pid, tid }) => {
    const dur = toNanosecond(Math.min(last.start, end) - start - 2 * INSET);
    const ts = toNanosecond(start + INSET);
    return dur >= 1
      ? [{ ph: 'X', name: `waiting for rank ${last.member}`, ts, dur, pid, tid, args: { late: last.member } }]
      : [];
  });
}

/** The trace file. It is whole JSON after every write, so it is still good if the job is killed. */
export class Timeline {
  private readonly head: string;
  private file: number;
  /** Where the tail begins. */
  private length = 0;
  private readonly written = new Set<string>();
  /** By call, the ranks that have reported it so far. */
  private waiting = { newer: new Map<string, Arrival[]>(), older: new Map<string, Arrival[]>(), arrivals: 0 };

  /** A file that another rank of this job began is continued. */
  constructor(
    private readonly path: string,
    job: string,
    private readonly maxBytes = MAX_FILE_BYTES,
  ) {
    const first = { ph: 'M', name: 'ringwire_job', pid: 0, tid: 0, args: { job } };
    this.head = `{"traceEvents":[\n${JSON.stringify(first)}`;
    this.file = openSync(path, constants.O_RDWR | constants.O_CREAT);
    const { size } = fstatSync(this.file);
    if (this.read(0, this.head.length) === this.head) this.resume(size);
    else this.restart();
  }

  add({ names, events, arrivals }: Batch): void {
    if (fstatSync(this.file).size !== this.length + TAIL.length)
      throw new Error('another process has taken the file over');
    if (this.length > this.maxBytes) {
      renameSync(this.path, `${this.path}.earlier`);
      closeSync(this.file);
      this.file = openSync(this.path, 'w');
      this.restart();
    }
    const unwritten = names.filter((name) => !this.written.has(name));
    for (const name of unwritten) this.written.add(name);
    const waits = arrivals.flatMap((arrival) => this.match(arrival)).map((event) => JSON.stringify(event));
    this.append([...unwritten, ...events, ...waits].map((event) => `,\n${event}`).join(''));
  }

  private match(arrival: Arrival): object[] {
    const { call, size } = arrival;
    if (++this.waiting.arrivals > ARRIVALS_PER_GENERATION)
      this.waiting = { newer: new Map(), older: this.waiting.newer, arrivals: 0 };
    const generation = this.waiting.older.has(call) ? this.waiting.older : this.waiting.newer;
    const arrivals = generation.get(call) ?? [];
    if (arrivals.push(arrival) < size) {
      generation.set(call, arrivals);
      return [];
    }
    generation.delete(call);
    return lateness(arrivals);
  }

  private read(position: number, length: number): string {
    const bytes = Buffer.alloc(length);
    return bytes.toString('latin1', 0, readSync(this.file, bytes, 0, length, position));
  }

  /** The last writer may have been killed in the middle of an event. */
  private resume(size: number): void {
    const from = Math.max(0, size - 2 ** 16);
    const ending = this.read(from, size - from);
    this.cutTo(Math.max(this.head.length, from + ending.lastIndexOf(ending.endsWith(TAIL) ? TAIL : ',\n')));
  }

  private restart(): void {
    this.written.clear();
    this.cutTo(0);
    this.append(this.head);
  }

  private cutTo(length: number): void {
    ftruncateSync(this.file, (this.length = length));
    this.append('');
  }

  private append(text: string): void {
    const bytes = Buffer.from(text + TAIL);
    try {
      for (let at = 0; at < bytes.length;)
        at += writeSync(this.file, bytes, at, bytes.length - at, this.length + at);
    } catch (error) {
      // On a full disk, what was there before stays whole.
      if (text) this.cutTo(this.length);
      throw error;
    }
    this.length += bytes.length - TAIL.length;
  }
}
