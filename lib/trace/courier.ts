/**
 * Takes a rank's records to the trace file. It runs on the control thread, so a rank that hangs is traced too.
 * The lowest member that is still there writes the file, and the others send to it over the control plane.
 */
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';

import type { Mesh } from '../control/mesh.js';
import { messageOf, RingwireError } from '../errors.js';
import { log } from '../log.js';
import { type Batch, EventWriter } from './events.js';
import { TraceRing } from './ring.js';
import { Timeline } from './timeline.js';

const TICK_MS = 50;
const RECORDS_PER_BATCH = 4096;
const CLOCK = { probes: 16, everyMs: 5000 };
/** How long a leaving rank tries to hand over its last records, and the writer waits for the others'. */
const LAST_WORDS_MS = 2000;
/** A writer that fails waits less, since the others hear of its failure only afterwards. */
const FAILING_MS = 3 * TICK_MS;
/** How long a writer that the others go on without has to show that it still runs. */
const SILENCE_MS = 1000;

export interface TraceStart {
  readonly path: string;
  readonly job: string;
  readonly member: number;
  readonly hostName: string;
  /** `clockOrigin()` of the thread that records. */
  readonly origin: number;
  readonly memory: SharedArrayBuffer;
}

export type CourierOrder = { is: 'begin' } | { is: 'label'; text: string };

/** The writer's monotonic clock, and what it adds to that to get the common one. */
export type ClockReading = [now: number, shift: number];

function monotonicMs(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

/** When this thread's `performance.now()` was 0, on the host's monotonic clock. */
export function clockOrigin(): number {
  // An interruption between the two readings only ever makes the difference smaller.
  return Math.max(...Array.from({ length: 16 }, () => monotonicMs() - performance.now()));
}

export class Courier {
  private readonly ring: TraceRing;
  private readonly writer: EventWriter;
  private timeline: Timeline | undefined;
  /** The common clock starts with rank 0's process. */
  private clock: { shift: number; error: number; readAt: number };
  private nextReading = 0;
  private begun: Promise<void> | undefined;
  private sending: Promise<void> | undefined;
  private readonly gone = new Set<number>();
  private readonly finished = new Set<number>();
  /** Ends the wait for the writer's answer. There is one such wait at a time. */
  private giveUp: ((why: Error) => void) | undefined;
  private broken = false;
  private retired = false;

  /** A world of one has no mesh, and writes without ever waiting. */
  constructor(
    private readonly start: TraceStart,
    private readonly mesh: Mesh | undefined,
  ) {
    this.ring = new TraceRing(start.memory);
    this.writer = new EventWriter(start.member, start.hostName);
    this.clock = { shift: -start.origin, error: 0, readAt: -Infinity };
    try {
      if (start.member === 0) this.timeline = new Timeline(start.path, start.job);
    } catch (error) {
      const message = `Cannot write the trace on ${start.hostName}: ${messageOf(error)}. Correct trace (RINGWIRE_TRACE).`;
      throw new RingwireError('ERR_CONFIG', message, [0]);
    }
    if (!mesh) return;
    mesh.handlers.traceClock = () => [monotonicMs(), this.clock.shift];
    mesh.handlers.traceBatch = (from, batch) => {
      if (this.retired) throw new Error('it is leaving');
      if (batch) this.store(batch);
      else this.finished.add(from);
    };
    mesh.noticeListeners.push((notice) => {
      if (notice.is === 'decided') void this.passOverFrozen(mesh, notice.decision.members);
    });
  }

  async obey(order: CourierOrder): Promise<void> {
    if (order.is === 'label') return void this.writer.labels.push(order.text);
    await (this.begun ??= this.readClock().then(() => {
      setInterval(() => {
        this.sending ??= this.readClock()
          .then(() => this.send())
          .finally(() => (this.sending = undefined));
      }, TICK_MS).unref();
    }));
  }

  /** Hands over what is left. */
  async finish(): Promise<void> {
    const handOver = async (): Promise<void> => {
      if (this.sending && this.mesh) await this.sending;
      await this.send();
      await this.deliver(undefined);
    };
    await Promise.race([handOver(), sleep(LAST_WORDS_MS, undefined, { ref: false })]);
  }

  /** After this the next member writes the file. Ranks tend to leave together, so the writer waits for them. */
  async retire(failing: boolean): Promise<void> {
    const { mesh, finished } = this;
    const awaited = (member: number): boolean =>
      member > this.start.member && !finished.has(member) && !mesh?.hasGone(member);
    const deadline = performance.now() + (failing ? FAILING_MS : LAST_WORDS_MS);
    while (this.timeline && [...(mesh?.cards.keys() ?? [])].some(awaited) && performance.now() < deadline)
      await sleep(5);
    this.retired = true;
  }

  /** Undefined when that is this member. */
  private findWriter(): number | undefined {
    let lowest = this.start.member;
    for (const member of this.mesh?.cards.keys() ?? [])
      if (member < lowest && !this.gone.has(member)) lowest = member;
    return lowest < this.start.member ? lowest : undefined;
  }

  /** A stopped process keeps its connections, so nothing else would take the file from it. */
  private async passOverFrozen(mesh: Mesh, survivors: readonly number[]): Promise<void> {
    for (let member; (member = this.findWriter()) !== undefined && !survivors.includes(member);) {
      const answer = mesh.ask(member, 'traceClock').catch(() => undefined);
      if (await Promise.race([answer, sleep(SILENCE_MS, undefined, { ref: false })])) return;
      if (this.findWriter() === member) this.giveUp?.(new Error('it does not answer'));
      this.gone.add(member);
    }
  }

  private fromWriter<T>(answer: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => void answer.then(resolve, (this.giveUp = reject)));
  }

  /** Of several round trips, the shortest says most about the writer's clock. */
  private async readClock(): Promise<void> {
    const { mesh, start } = this;
    const member = this.findWriter();
    if (!mesh || member === undefined || monotonicMs() < this.nextReading) return;
    this.nextReading = monotonicMs() + CLOCK.everyMs;
    const nearby = mesh.cards.get(member)?.machineKey === mesh.cards.get(start.member)?.machineKey;
    let best = { shift: this.clock.shift, error: Infinity };
    for (let probe = 0; probe < CLOCK.probes; probe++) {
      const asked = monotonicMs();
      const reading = await this.fromWriter(mesh.ask(member, 'traceClock')).catch(() => undefined);
      if (!reading) return;
      const [answered, [now, shift]] = [monotonicMs(), reading];
      if (nearby && asked <= now && now <= answered) {
        this.clock = { shift, error: 0, readAt: now };
        this.nextReading = Infinity;
        return;
      }
      const error = (answered - asked) / 2;
      if (error < best.error) best = { shift: shift + now - (asked + error), error };
    }
    // A busy network gives a worse estimate than an old one has drifted to, at 50 parts in a million.
    const age = monotonicMs() - this.clock.readAt;
    if (best.error < this.clock.error + age * 50e-6) this.clock = { ...best, readAt: monotonicMs() };
  }

  private async send(): Promise<void> {
    const { records, lost } = this.ring.take(this.writer.isReady);
    const { shift, error } = this.clock;
    for (let at = 0; at < Math.max(records.length, Math.sign(lost)); at += RECORDS_PER_BATCH) {
      const batch = this.writer.write(
        records.slice(at, at + RECORDS_PER_BATCH),
        at ? 0 : lost,
        this.start.origin + shift,
        error,
      );
      // The control thread has other work, which must not wait for a whole ring.
      if (this.mesh) await this.deliver(batch).then(nextTurn);
      else this.store(batch);
    }
  }

  /** No batch means that there will be no more. */
  private async deliver(batch: Batch | undefined): Promise<void> {
    for (let member = this.findWriter(); member !== undefined; member = this.findWriter()) {
      try {
        return await this.fromWriter(this.mesh!.ask(member, 'traceBatch', batch));
      } catch {
        this.gone.add(member);
      }
    }
    if (batch) this.store(batch);
  }

  /** A job does not fail for its trace. */
  private store(batch: Batch): void {
    if (this.broken || this.retired) return;
    try {
      (this.timeline ??= new Timeline(this.start.path, this.start.job)).add(batch);
    } catch (error) {
      this.broken = true;
      log(`The trace ends here, since ${this.start.hostName} cannot write it: ${messageOf(error)}.`);
    }
  }
}
