/** The memory in which a rank notes its calls, and from which another thread takes them. The newest push out the oldest. */

/** A record notes a call's start (its end is then NaN), or the whole call. */
export const enum Field {
  Start,
  End,
  /** Calls that are pending at once are in different lanes. */
  Lane,
  /** The label of the communicator's id, its size, and this rank's place in it. */
  Group,
  Size,
  Rank,
  Number,
  Kind,
  Type,
  Op,
  Count,
  Root,
  Tag,
  /** The label of an error's message, or -1. */
  Error,
  Fields,
}

const HEAD_BYTES = 8;

export class TraceRing {
  /** How many records have been written, modulo 2^32. */
  private readonly head: Int32Array;
  private readonly fields: Float64Array;
  private readonly capacity: number;
  private taken = 0;

  constructor(readonly memory: SharedArrayBuffer) {
    this.head = new Int32Array(memory, 0, 1);
    this.fields = new Float64Array(memory, HEAD_BYTES);
    this.capacity = this.fields.length / Field.Fields;
  }

  /** `capacity` is a power of two. */
  static create(capacity: number): TraceRing {
    return new TraceRing(new SharedArrayBuffer(HEAD_BYTES + capacity * Field.Fields * 8));
  }

  write(record: ArrayLike<number>): void {
    this.fields.set(record, this.offsetOf(this.head[0]));
    Atomics.add(this.head, 0, 1);
  }

  /** The records since the last time, up to the first that is not `ready`, and how many before them were lost. */
  take(ready: (record: Float64Array) => boolean): { records: Float64Array[]; lost: number } {
    const head = Atomics.load(this.head, 0);
    const count = Math.min((head - this.taken) >>> 0, this.capacity);
    const copy = new Float64Array(count * Field.Fields);
    const beforeWrap = this.fields.subarray(this.offsetOf(head - count)).subarray(0, copy.length);
    copy.set(beforeWrap);
    copy.set(this.fields.subarray(0, copy.length - beforeWrap.length), beforeWrap.length);
    // The writer takes no lock, so what it has reached meanwhile may be torn.
    const reached = ((Atomics.load(this.head, 0) - head) >>> 0) + 1 + count - this.capacity;
    const torn = Math.min(count, Math.max(0, reached));
    const lost = ((head - this.taken) >>> 0) - count + torn;
    const records = [];
    for (let index = torn; index < count; index++) {
      const record = copy.subarray(index * Field.Fields, (index + 1) * Field.Fields);
      if (!ready(record)) break;
      records.push(record);
    }
    this.taken = (this.taken + lost + records.length) | 0;
    return { records, lost };
  }

  private offsetOf(position: number): number {
    return (position & (this.capacity - 1)) * Field.Fields;
  }
}
