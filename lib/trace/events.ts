/** Turns one rank's records into events of the Chrome trace format, which Perfetto reads. */
import { COLLECTIVES } from '../algorithms/plan.js';
import { DataType, OP_NAMES, TYPE_NAMES } from '../data-types.js';
import { Kind, REDUCING, ROOTED } from '../signature.js';
import { Field } from './ring.js';

/** A rank is a process of the trace, and a lane one of its threads. Perfetto keeps the id 0 for the kernel. */
export interface Track {
  readonly pid: number;
  readonly tid: number;
}

/** One rank's part in a collective that has ended. Times are in microseconds, on the common clock. */
export interface Arrival extends Track {
  /** The same on every rank. */
  readonly call: string;
  readonly size: number;
  readonly member: number;
  readonly start: number;
  readonly end: number;
}

export interface Batch {
  readonly member: number;
  /** Events that name the rank's tracks. Every file needs them. */
  readonly names: string[];
  readonly events: string[];
  readonly arrivals: Arrival[];
}

const TRACKS_PER_RANK = 2048;
const GAP_LANE = TRACKS_PER_RANK - 1;

export function toNanosecond(microseconds: number): number {
  return Math.round(microseconds * 1000) / 1000;
}

function describe(record: Float64Array, labels: readonly string[]): { name: string; args: object } {
  const [kind, type, op, count, root] = record.subarray(Field.Kind);
  const message = kind >= Kind.Send;
  const objects = type === DataType.Object;
  const split = kind === Kind.Allgather && op !== 0;
  const name = split ? 'split' : [...COLLECTIVES, 'refused call', 'send', 'recv'][kind];
  const args = {
    communicator: labels[record[Field.Group]],
    rank: record[Field.Rank],
    ...(message ? { peer: root, tag: record[Field.Tag] } : { call: record[Field.Number] }),
    ...(!objects &&
      !split &&
      kind !== Kind.Barrier &&
      kind !== Kind.Refused && { count, type: TYPE_NAMES[type] }),
    ...(REDUCING.includes(kind) && { op: OP_NAMES[op] }),
    ...(ROOTED.includes(kind) && { root }),
    error: labels[record[Field.Error]] as string | undefined,
  };
  return { name: objects ? `${name}Object` : name, args };
}

export class EventWriter {
  readonly labels: string[] = [];
  /** By lane: the record whose start has gone out alone, and the time that the lane has reached. */
  private readonly lanes = new Map<number, { begun: Float64Array | undefined; time: number }>();
  private latest = 0;

  constructor(
    private readonly member: number,
    private readonly hostName: string,
  ) {}

  /** Whether the record's labels have come. */
  readonly isReady = (record: Float64Array): boolean =>
    Math.max(record[Field.Group], record[Field.Error]) < this.labels.length;

  /** `shiftMs` takes the records' times to the common clock, give or take `errorMs`. */
  write(records: readonly Float64Array[], lost: number, shiftMs: number, errorMs: number): Batch {
    const { member } = this;
    const events: object[] = [];
    const arrivals: Arrival[] = [];
    // A new estimate of the shift must not turn a lane's time back.
    const advance = (lane: { time: number }, ms: number): number =>
      (lane.time = Math.max(lane.time, toNanosecond((ms + shiftMs) * 1000)));
    if (lost > 0) {
      const name = `about ${Math.ceil(lost / 2)} calls came too fast to record`;
      events.push({ ph: 'i', name, ts: this.latest, ...this.trackOf(GAP_LANE) });
      this.laneOf(GAP_LANE);
    }
    const lastOfLane = new Map(records.map((record) => [record[Field.Lane], record]));
    for (const record of records) {
      const [lane, track] = [this.laneOf(record[Field.Lane]), this.trackOf(record[Field.Lane])];
      const ended = !Number.isNaN(record[Field.End]);
      if (!ended && lastOfLane.get(record[Field.Lane]) !== record) continue;
      const continues = lane.begun?.[Field.Start] === record[Field.Start];
      if (lane.begun && !continues)
        events.push({ ph: 'E', ts: lane.time, ...track, args: { end: 'not recorded' } });
      const ts = continues ? lane.time : advance(lane, record[Field.Start]);
      const call = describe(record, this.labels);
      lane.begun = ended ? undefined : record;
      if (!ended) {
        // So that a call that never ends is there too.
        events.push({ ph: 'B', ts, ...track, ...call });
        continue;
      }
      const end = (this.latest = advance(lane, record[Field.End]));
      events.push(
        continues
          ? { ph: 'E', ts: end, ...track, ...call }
          : { ph: 'X', ts, dur: toNanosecond(end - ts), ...track, ...call },
      );
      const size = record[Field.Size];
      if (record[Field.Kind] < Kind.Refused && size > 1)
        arrivals.push({
          call: `${this.labels[record[Field.Group]]} ${record[Field.Number]}`,
          size,
          member,
          start: ts,
          end,
          ...track,
        });
    }
    const toText = (event: object): string => JSON.stringify(event);
    return { member, names: this.names(errorMs).map(toText), events: events.map(toText), arrivals };
  }

  private laneOf(number: number): { begun: Float64Array | undefined; time: number } {
    if (!this.lanes.has(number)) this.lanes.set(number, { begun: undefined, time: 0 });
    return this.lanes.get(number)!;
  }

  private trackOf(lane: number): Track {
    const pid = (this.member + 1) * TRACKS_PER_RANK;
    return { pid, tid: pid + lane };
  }

  private names(errorMs: number): object[] {
    const { member, hostName } = this;
    const clock = errorMs > 0 ? `, clock ±${Math.ceil(errorMs * 1000)} µs` : '';
    const lanes = [...this.lanes.keys()].map((lane) => {
      const name = lane === GAP_LANE ? 'gaps' : lane === 0 ? 'calls' : 'calls meanwhile';
      return { ph: 'M', name: 'thread_name', ...this.trackOf(lane), args: { name } };
    });
    return [
      {
        ph: 'M',
        name: 'process_name',
        ...this.trackOf(0),
        args: { name: `rank ${member} on ${hostName}${clock}` },
      },
      { ph: 'M', name: 'process_sort_index', ...this.trackOf(0), args: { sort_index: member } },
      ...lanes,
    ];
  }
}
