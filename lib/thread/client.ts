import { existsSync } from 'node:fs';
import { type MessagePort, threadId } from 'node:worker_threads';

import { Tinypool } from 'tinypool';

import { createLineEnds, Line, type LineEnd } from '../control/line.js';
import { Fifo } from '../fifo.js';
import { log } from '../log.js';
import { native } from '../native/core.js';
import type { FromThread, Questions, Settlement, Submission, ThreadStart, ToThread } from './protocol.js';

/** A sleep in the addon cannot be interrupted, and this thread may be a worker that is being terminated. */
const LONGEST_SLEEP_MS = 100;

/**
 * Only the lost engine could stop peers and adapters from using the arrays of pending calls, so those must not
 * be given back by a rejection. The rank ends, as it does when an inline engine runs out of memory.
 */
function endRank(): never {
  log('The progress thread has ended, probably for lack of memory, so this rank cannot go on.');
  process.exit(1);
}

/** The program's end of the line to the progress thread. It never spins: the two may share one core. */
export class ThreadClient {
  private readonly line: Line<ToThread, FromThread>;
  private readonly port: MessagePort;
  private readonly poller = native.createPoller();
  private readonly ready = new Int32Array(1);
  private readonly inbox = new Fifo<FromThread>();
  private readonly pending = new Map<number, (settlement: Settlement) => void>();
  private readonly answers = new Map<number, unknown>();
  private lastId = 0;

  private constructor(
    end: LineEnd,
    private readonly threadPath: string,
  ) {
    this.line = new Line(end);
    this.port = end.port;
    native.addToPoller(this.poller, end.bell, false);
    this.line.listen((message) => {
      this.inbox.push(message);
      while (this.inbox.first) this.heed(this.inbox.shift()!);
    });
    this.port.on('close', endRank).unref();
  }

  static async start(controlLine: LineEnd | undefined): Promise<ThreadClient> {
    const [own, programLine] = createLineEnds();
    const pool = new Tinypool({
      filename: new URL('worker.js', import.meta.url).href,
      minThreads: 1,
      maxThreads: 1,
      // Between tasks the worker must run its event loop, and not sleep in Atomics.wait.
      useAtomics: false,
      // The program's own loaders and preloads are not for this thread.
      execArgv: [],
      env: { ...process.env, NODE_OPTIONS: '' },
    });
    const transferList = controlLine ? [programLine.port, controlLine.port] : [programLine.port];
    const start: ThreadStart = { owner: threadId, controlLine, programLine };
    const threadPath = (await pool.run(start, { transferList })) as string;
    pool.on('error', endRank);
    return new ThreadClient(own, threadPath);
  }

  nextId(): number {
    return ++this.lastId;
  }

  /** Keeps the event loop alive until the call has settled. */
  submit(submission: Submission, onSettled: (settlement: Settlement) => void): void {
    this.line.post(submission);
    if (this.pending.size === 0) this.port.ref();
    this.pending.set(submission.id, onSettled);
  }

  /** Blocks for the answer, which comes after the settlements that the question caused. */
  ask<Name extends keyof Questions>(
    name: Name,
    ...params: Parameters<Questions[Name]>
  ): ReturnType<Questions[Name]> {
    const id = this.nextId();
    this.line.post({ is: 'question', id, name, params });
    this.waitUntil(() => this.answers.has(id));
    const answer = this.answers.get(id);
    this.answers.delete(id);
    if (answer instanceof Error) throw answer;
    return answer as ReturnType<Questions[Name]>;
  }

  /** Settling a call may ask a question, and so come here again: the inbox keeps the messages in order. */
  waitUntil(isDone: () => boolean): void {
    while (!isDone()) {
      if (this.inbox.first) this.heed(this.inbox.shift()!);
      else if (this.line.hasMail()) for (const message of this.line.take()) this.inbox.push(message);
      // Node reports a thread's end only through the event loop.
      else if (native.poll(this.poller, LONGEST_SLEEP_MS, this.ready) === 0 && !existsSync(this.threadPath))
        endRank();
    }
    while (this.inbox.first) this.heed(this.inbox.shift()!);
  }

  private heed(message: FromThread): void {
    if (message.is === 'answer') return void this.answers.set(message.id, message.answer);
    const onSettled = this.pending.get(message.id)!;
    this.pending.delete(message.id);
    if (this.pending.size === 0) this.port.unref();
    onSettled(message);
  }
}
