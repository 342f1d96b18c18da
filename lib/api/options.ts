import type { OpName, TypedArray } from '../data-types.js';

export interface CallOptions {
  /** In place of the `timeoutMs` setting. */
  timeoutMs?: number;
}

/** The options of an awaited call. Aborting the signal fails the communicator on every rank. */
export type Awaiting<Options> = Options & { signal?: AbortSignal };

export interface DataOptions extends CallOptions {
  /** Reads a `Uint16Array` as this type. */
  dtype?: 'float16' | 'bfloat16';
}

export interface OutOptions<T extends TypedArray> extends DataOptions {
  /** The array for the result. */
  out?: T;
}

interface Reducing {
  /** `sum` unless given. */
  op?: OpName;
}

interface Rooted {
  /** 0 unless given. */
  root?: number;
}

interface Chunked {
  /** Each rank's share, in elements. The same list on every rank. */
  counts?: ArrayLike<number>;
}

export interface AllreduceOptions<T extends TypedArray> extends OutOptions<T>, Reducing {}
export interface BroadcastOptions<T extends TypedArray> extends OutOptions<T>, Rooted {}
export interface ReduceOptions<T extends TypedArray> extends OutOptions<T>, Reducing, Rooted {}
export interface AllgatherOptions<T extends TypedArray> extends OutOptions<T>, Chunked {}
export interface ReduceScatterOptions<T extends TypedArray> extends OutOptions<T>, Reducing, Chunked {}
export interface GatherOptions<T extends TypedArray> extends OutOptions<T>, Rooted, Chunked {}
export type ScatterOptions<T extends TypedArray> = GatherOptions<T>;

export interface ScanOptions<T extends TypedArray> extends OutOptions<T>, Reducing {
  /** Leaves this rank's own data out, so that rank 0 gets the op's identity. */
  exclusive?: boolean;
}

export interface AlltoallOptions<T extends TypedArray> extends OutOptions<T> {
  /** Elements for each rank, and from each rank. Give both or neither. */
  sendCounts?: ArrayLike<number>;
  recvCounts?: ArrayLike<number>;
}

export interface TagOptions extends CallOptions {
  /** From 0, the default, to 2^31 - 1. */
  tag?: number;
}

export interface MessageOptions extends TagOptions, DataOptions {}
export interface BroadcastObjectOptions extends CallOptions, Rooted {}
