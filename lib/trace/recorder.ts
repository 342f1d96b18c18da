/** The program's side of tracing. A communicator without the setting never meets this code. */
import { createHash } from 'node:crypto';
import { resolve } from 'node:path';

import type { Card } from '../bootstrap/card.js';
import type { ControlClient } from '../control/client.js';
import { RecentMap } from '../control/recent-map.js';
import { DataType } from '../data-types.js';
import { Call } from '../engine/call.js';
import { RingwireError } from '../errors.js';
import type { GroupSpec } from '../group-spec.js';
import type { Runner } from '../runner.js';
import { Kind } from '../signature.js';
import { clockOrigin, Courier, type CourierOrder, type TraceStart } from './courier.js';
import { Field, TraceRing } from './ring.js';

/** One rank takes in every rank's records, so larger jobs have smaller rings. */
const RECORDS = { inJob: 2 ** 18, most: 2 ** 16, fewest: 2 ** 8 };
/** Calls beyond this many pending at once are left out. */
const MAX_LANES = 1024;
const REMEMBERED_LABELS = 256;

export class Recorder {
  private readonly ring: TraceRing;
  private readonly busyLanes: boolean[] = [];
  /** Text does not fit in a record, so the courier is told it once, and records have its number. */
  private readonly labels = new RecentMap<string, number>(REMEMBERED_LABELS);
  private labelCount = 0;
  private order!: (order: CourierOrder) => Promise<void>;

  constructor(
    private readonly path: string,
    private readonly member: number,
    private readonly cards: readonly Card[],
  ) {
    const share = 2 ** Math.floor(Math.log2(RECORDS.inJob / cards.length));
    this.ring = TraceRing.create(Math.max(RECORDS.fewest, Math.min(RECORDS.most, share)));
  }

  /** Throws ERR_CONFIG on rank 0 if it cannot write the file. */
  async open(control: ControlClient | undefined): Promise<this> {
    const { member, cards } = this;
    const start: TraceStart = {
      path: resolve(this.path),
      job: createHash('sha256').update(cards[0].unixName).digest('hex').slice(0, 16),
      member,
      hostName: cards[member].hostName,
      origin: clockOrigin(),
      memory: this.ring.memory,
    };
    if (control) {
      await control.ask('openTrace', start);
      this.order = (order) => control.ask('trace', order);
    } else {
      const courier = new Courier(start, undefined);
      process.once('exit', () => void courier.finish());
      this.order = (order) => courier.obey(order);
    }
    return this;
  }

  checkPath(path: string): void {
    if (path !== this.path)
      throw new RingwireError('ERR_CONFIG', `A process has one trace, and this one's is ${this.path}.`);
  }

  /** Once every rank has opened its own. */
  begin(): Promise<void> {
    return this.order({ is: 'begin' });
  }

  wrap(runner: Runner, spec: GroupSpec): Runner {
    const group = this.label(spec.id);
    let nextNumber = spec.firstCall;
    return {
      submit: (call) => {
        this.note(call, spec, group, nextNumber);
        // As the engine counts, for which a collective on objects is two.
        if (call.kind < Kind.Send) nextNumber += call.packed ? 2 : 1;
        runner.submit(call);
      },
      block: (call) => runner.block(call),
      drive: (call) => runner.drive(call),
      fail: (fault) => runner.fail(fault),
      checkUsable: () => runner.checkUsable(),
      stats: () => runner.stats(),
      close: () => runner.close(),
    };
  }

  private note(call: Call, { rank, members }: GroupSpec, group: number, number: number): void {
    const free = this.busyLanes.indexOf(false);
    const lane = free < 0 ? this.busyLanes.length : free;
    if (lane === MAX_LANES) return;
    this.busyLanes[lane] = true;
    const { kind, op, count, root, tag } = call;
    const type = call.packed ? DataType.Object : call.type;
    const [start, size] = [performance.now(), members.length];
    // In the order of Field.
    const record = [start, NaN, lane, group, size, rank, number, kind, type, op, count, root, tag, -1];
    this.ring.write(record);
    call.settle = (error) => {
      record[Field.End] = performance.now();
      if (error) record[Field.Error] = this.label(`${error.code}: ${error.message}`);
      this.ring.write(record);
      this.busyLanes[lane] = false;
      // eslint-disable-next-line @typescript-eslint/unbound-method
      call.settle = Call.prototype.settle;
      call.settle(error);
    };
  }

  private label(text: string): number {
    if (!this.labels.has(text)) {
      this.labels.set(text, this.labelCount++);
      this.order({ is: 'label', text }).catch(() => undefined);
    }
    return this.labels.get(text)!;
  }
}
