import * as calls from './api/calls.js';
import { Dispatcher } from './api/dispatcher.js';
import type {
  AllgatherOptions,
  AllreduceOptions,
  AlltoallOptions,
  Awaiting,
  BroadcastObjectOptions,
  BroadcastOptions,
  CallOptions,
  GatherOptions,
  MessageOptions,
  ReduceOptions,
  ReduceScatterOptions,
  ScanOptions,
  ScatterOptions,
  TagOptions,
} from './api/options.js';
import { checkInteger, show } from './api/request.js';
import { describeSplit } from './api/split.js';
import type { TypedArray, TypedArrayConstructor } from './data-types.js';
import type { LinkStats } from './engine/group.js';
import { type GroupSpec, transportNameWith } from './group-spec.js';
import type { Job } from './job.js';
import type { Runner } from './runner.js';
import type { Settings, TransportName } from './settings.js';
import { type Joiner, type ShrinkOptions, Succession } from './succession.js';

export interface Stats {
  readonly bytesSent: number;
  readonly bytesReceived: number;
  /** The part of `bytesSent` that this rank copied through a slot. */
  readonly bytesStaged: number;
  /** One for each peer and channel in use. */
  readonly links: readonly LinkStats[];
}

/**
 * A group of ranks and the calls between them. Each call that moves data has a `Sync` twin that blocks.
 * A buffer belongs to its call until that settles.
 */
export class Communicator {
  readonly rank: number;
  readonly size: number;
  /** This rank's place among the communicator's ranks on its host, and their number. */
  readonly localRank: number;
  readonly localSize: number;
  readonly settings: Settings;
  /**
   * After `shrink()` or `regroup()`: for each rank, its rank in the communicator before, or undefined for a
   * joiner. Empty on a joiner itself, and undefined for any other communicator.
   */
  readonly formerRanks: readonly (number | undefined)[] | undefined;

  readonly #job: Job;
  readonly #spec: GroupSpec;
  readonly #runner: Runner;
  readonly #dispatcher: Dispatcher;
  readonly #succession: Succession<Communicator>;
  #splits = 0;
  #closed: Promise<void> | undefined;

  /** Programs get a communicator from `init()` or `split()`. */
  constructor(job: Job, spec: GroupSpec, formerRanks?: readonly (number | undefined)[]) {
    const { rank, cards } = spec;
    const local = [...cards.keys()].filter((other) => cards[other].hostKey === cards[rank].hostKey);
    this.rank = rank;
    this.size = cards.length;
    this.localRank = local.indexOf(rank);
    this.localSize = local.length;
    this.settings = spec.settings;
    this.formerRanks = formerRanks;
    this.#job = job;
    this.#spec = spec;
    this.#runner = job.openRunner(spec);
    this.#dispatcher = new Dispatcher(spec, this.#runner);
    this.#succession = new Succession(
      job,
      spec,
      this.#runner,
      this.#dispatcher,
      (next, former) => new Communicator(job, next, former),
    );
  }

  transportTo(peer: number): TransportName {
    return transportNameWith(this.#spec, checkInteger('peer', peer, 0, this.size - 1));
  }

  /** The name of a rank's host. */
  hostOf(rank: number): string {
    return this.#spec.cards[checkInteger('rank', rank, 0, this.size - 1)].hostName;
  }

  /** A zeroed array that peers read where it is, with no copy through a slot. A local call. */
  alloc<T extends TypedArray>(type: TypedArrayConstructor<T>, length: number): T {
    if (typeof type !== 'function' || !(type.BYTES_PER_ELEMENT > 0)) {
      throw new TypeError(
        `type must be a typed array's constructor, such as Float32Array, not ${show(type)}.`,
      );
    }
    checkInteger('length', length, 0, 2 ** 40);
    this.#dispatcher.checkOpen();
    this.#runner.checkUsable();
    const buffer = this.#job.heap.allocate(length * type.BYTES_PER_ELEMENT);
    return (type as unknown) === Buffer ? (Buffer.from(buffer) as unknown as T) : new type(buffer, 0, length);
  }

  /** Reduces every rank's data, element by element, and gives all ranks the result. */
  allreduce<T extends TypedArray>(data: T, options?: Awaiting<AllreduceOptions<T>>): Promise<T> {
    return this.#dispatcher.start(calls.allreduce, data, options) as Promise<T>;
  }

  allreduceSync<T extends TypedArray>(data: T, options?: AllreduceOptions<T>): T {
    return this.#dispatcher.block(calls.allreduce, data, options) as T;
  }

  /** Gives all ranks the root's data. */
  broadcast<T extends TypedArray>(data: T, options?: Awaiting<BroadcastOptions<T>>): Promise<T> {
    return this.#dispatcher.start(calls.broadcast, data, options) as Promise<T>;
  }

  broadcastSync<T extends TypedArray>(data: T, options?: BroadcastOptions<T>): T {
    return this.#dispatcher.block(calls.broadcast, data, options) as T;
  }

  /** Reduces into the root's array, and leaves the other ranks' unchanged. */
  reduce<T extends TypedArray>(data: T, options?: Awaiting<ReduceOptions<T>>): Promise<T> {
    return this.#dispatcher.start(calls.reduce, data, options) as Promise<T>;
  }

  reduceSync<T extends TypedArray>(data: T, options?: ReduceOptions<T>): T {
    return this.#dispatcher.block(calls.reduce, data, options) as T;
  }

  /** Gives each rank the reduction of the data of the ranks up to it. */
  scan<T extends TypedArray>(data: T, options?: Awaiting<ScanOptions<T>>): Promise<T> {
    return this.#dispatcher.start(calls.scan, data, options) as Promise<T>;
  }

  scanSync<T extends TypedArray>(data: T, options?: ScanOptions<T>): T {
    return this.#dispatcher.block(calls.scan, data, options) as T;
  }

  /** Gives all ranks every rank's data, in rank order. */
  allgather<T extends TypedArray>(data: T, options?: Awaiting<AllgatherOptions<T>>): Promise<T> {
    return this.#dispatcher.start(calls.allgather, data, options) as Promise<T>;
  }

  allgatherSync<T extends TypedArray>(data: T, options?: AllgatherOptions<T>): T {
    return this.#dispatcher.block(calls.allgather, data, options) as T;
  }

  /** Reduces every rank's data, and gives each rank its share of the result. */
  reduceScatter<T extends TypedArray>(data: T, options?: Awaiting<ReduceScatterOptions<T>>): Promise<T> {
    return this.#dispatcher.start(calls.reduceScatter, data, options) as Promise<T>;
  }

  reduceScatterSync<T extends TypedArray>(data: T, options?: ReduceScatterOptions<T>): T {
    return this.#dispatcher.block(calls.reduceScatter, data, options) as T;
  }

  /** Sends block `i` of the data to rank `i`. Block `i` of the result comes from rank `i`. */
  alltoall<T extends TypedArray>(data: T, options?: Awaiting<AlltoallOptions<T>>): Promise<T> {
    return this.#dispatcher.start(calls.alltoall, data, options) as Promise<T>;
  }

  alltoallSync<T extends TypedArray>(data: T, options?: AlltoallOptions<T>): T {
    return this.#dispatcher.block(calls.alltoall, data, options) as T;
  }

  /** Gives the root every rank's data, in rank order, and the other ranks `undefined`. */
  gather<T extends TypedArray>(data: T, options?: Awaiting<GatherOptions<T>>): Promise<T | undefined> {
    return this.#dispatcher.start(calls.gather, data, options) as Promise<T | undefined>;
  }

  gatherSync<T extends TypedArray>(data: T, options?: GatherOptions<T>): T | undefined {
    return this.#dispatcher.block(calls.gather, data, options) as T | undefined;
  }

  /** Gives each rank its share of the root's data. The other ranks pass the array to fill. */
  scatter<T extends TypedArray>(data: T, options?: Awaiting<ScatterOptions<T>>): Promise<T> {
    return this.#dispatcher.start(calls.scatter, data, options) as Promise<T>;
  }

  scatterSync<T extends TypedArray>(data: T, options?: ScatterOptions<T>): T {
    return this.#dispatcher.block(calls.scatter, data, options) as T;
  }

  /** Waits until every rank has called it. */
  barrier(options?: Awaiting<CallOptions>): Promise<void> {
    return this.#dispatcher.start(calls.barrier, undefined, options) as Promise<void>;
  }

  barrierSync(options?: CallOptions): void {
    this.#dispatcher.block(calls.barrier, undefined, options);
  }

  /** Messages arrive in order for each peer and tag. A send may wait for its receive. */
  send<T extends TypedArray>(data: T, peer: number, options?: Awaiting<MessageOptions>): Promise<T> {
    return this.#dispatcher.start(calls.send, data, options, peer) as Promise<T>;
  }

  sendSync<T extends TypedArray>(data: T, peer: number, options?: MessageOptions): T {
    return this.#dispatcher.block(calls.send, data, options, peer) as T;
  }

  /** Fills `data` with the peer's next message of the tag, which must have its type and length. */
  recv<T extends TypedArray>(data: T, peer: number, options?: Awaiting<MessageOptions>): Promise<T> {
    return this.#dispatcher.start(calls.recv, data, options, peer) as Promise<T>;
  }

  recvSync<T extends TypedArray>(data: T, peer: number, options?: MessageOptions): T {
    return this.#dispatcher.block(calls.recv, data, options, peer) as T;
  }

  /** Sends `data` and receives into `out` at once. */
  sendrecv<T extends TypedArray>(
    data: TypedArray,
    to: number,
    out: T,
    from: number,
    options?: Awaiting<MessageOptions>,
  ): Promise<T> {
    return this.#dispatcher.startExchange(data, to, out, from, options) as Promise<T>;
  }

  sendrecvSync<T extends TypedArray>(
    data: TypedArray,
    to: number,
    out: T,
    from: number,
    options?: MessageOptions,
  ): T {
    return this.#dispatcher.blockOnExchange(data, to, out, from, options) as T;
  }

  /** Gives all ranks a copy of the root's value. The other ranks' values are not read. */
  broadcastObject<T>(value: T | undefined, options?: Awaiting<BroadcastObjectOptions>): Promise<T> {
    return this.#dispatcher.start(calls.broadcastObject, value, options) as Promise<T>;
  }

  broadcastObjectSync<T>(value: T | undefined, options?: BroadcastObjectOptions): T {
    return this.#dispatcher.block(calls.broadcastObject, value, options) as T;
  }

  /** Gives all ranks a copy of every rank's value, in rank order. */
  allgatherObject<T>(value: T, options?: Awaiting<CallOptions>): Promise<T[]> {
    return this.#dispatcher.start(calls.allgatherObject, value, options) as Promise<T[]>;
  }

  allgatherObjectSync<T>(value: T, options?: CallOptions): T[] {
    return this.#dispatcher.block(calls.allgatherObject, value, options) as T[];
  }

  /** Sends a copy of a value. */
  sendObject(value: unknown, peer: number, options?: Awaiting<TagOptions>): Promise<void> {
    return this.#dispatcher.start(calls.sendObject, value, options, peer) as Promise<void>;
  }

  sendObjectSync(value: unknown, peer: number, options?: TagOptions): void {
    this.#dispatcher.block(calls.sendObject, value, options, peer);
  }

  /** Receives the value of a `sendObject`. */
  recvObject<T = unknown>(peer: number, options?: Awaiting<TagOptions>): Promise<T> {
    return this.#dispatcher.start(calls.recvObject, undefined, options, peer) as Promise<T>;
  }

  recvObjectSync<T = unknown>(peer: number, options?: TagOptions): T {
    return this.#dispatcher.block(calls.recvObject, undefined, options, peer) as T;
  }

  /** Makes a communicator of the ranks with the same colour, ordered by key and then by rank. */
  split(color: number, key?: number, options?: Awaiting<CallOptions>): Promise<Communicator>;
  split(color: number | null, key?: number, options?: Awaiting<CallOptions>): Promise<Communicator | null>;
  split(color: number | null, key = 0, options?: Awaiting<CallOptions>): Promise<Communicator | null> {
    return this.#dispatcher.start(this.#describeSplit, color, options, key) as Promise<Communicator | null>;
  }

  splitSync(color: number, key?: number, options?: CallOptions): Communicator;
  splitSync(color: number | null, key?: number, options?: CallOptions): Communicator | null;
  splitSync(color: number | null, key = 0, options?: CallOptions): Communicator | null {
    return this.#dispatcher.block(this.#describeSplit, color, options, key) as Communicator | null;
  }

  /** After a failure: a communicator of the ranks that are left, in their old order. It replaces this one. */
  shrink(options?: ShrinkOptions): Promise<Communicator> {
    return this.#succession.shrink(options);
  }

  shrinkSync(options?: ShrinkOptions): Communicator {
    return this.#succession.shrinkSync(options);
  }

  /** How many processes have joined the job and wait for a place. */
  get waitingJoiners(): number {
    return this.#job.control?.waitingJoiners[0] ?? 0;
  }

  /** Those processes, longest waiting first. A local call. */
  joiners(): Promise<Joiner[]> {
    return this.#succession.joiners();
  }

  /** Replaces this communicator by one of the ranks and joiners that rank 0 lists. Ranks not listed get `null`. */
  regroup(lineup?: readonly (number | Joiner)[], options?: CallOptions): Promise<Communicator | null> {
    return this.#succession.regroup(lineup, options);
  }

  /** Makes every pending and later call, on every rank, reject with `ERR_ABORTED`. */
  abort(reason: unknown = 'no reason was given'): void {
    this.#dispatcher.abort(reason);
  }

  stats(): Stats {
    const links = this.#runner.stats();
    const total = (name: keyof Stats & keyof LinkStats): number =>
      links.reduce((sum, link) => sum + link[name], 0);
    return {
      bytesSent: total('bytesSent'),
      bytesReceived: total('bytesReceived'),
      bytesStaged: total('bytesStaged'),
      links,
    };
  }

  /** Finishes the collectives already made, and frees the links. A local call: it never waits on a failed peer. */
  close(): Promise<void> {
    return (this.#closed ??= this.#dispatcher.close().then(() => this.#job.drained(this.#spec.id)));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  readonly #describeSplit: calls.Describe = (request, color, options, key) => {
    const number = ++this.#splits;
    describeSplit(request, color, key, options, (ranks) => {
      const id = `${this.#spec.id}.${number}.${ranks[0]}`;
      const members = ranks.map((rank) => this.#spec.members[rank]);
      return new Communicator(this.#job, this.#job.specify(id, members, this.settings));
    });
  };
}
