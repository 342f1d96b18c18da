import { native } from '../../native/core.js';
import { ibverbs } from '../../native/verbs.js';
import { Limit, Native, nativeWord, Path, pathWord } from './layout.js';
import type { HeldLink } from './link-keeper.js';

const WRITE_FIELDS = 6;

/** Gathers RDMA writes for one queue pair of an open path, and posts them in one native call. */
export class Writer {
  rail = 0;
  queuePair = 0;
  generation = 0;
  count = 0;
  localKey = 0;
  remoteKey = 0;
  /** Where the peer's memory is. */
  remoteAddress = 0;
  readonly ownAddress: number;
  private readonly writes = new Float64Array(Limit.Batch * WRITE_FIELDS);
  private readonly addresses: Float64Array;
  private readonly verbs = ibverbs();

  constructor(
    private readonly held: HeldLink,
    private readonly words: Int32Array,
  ) {
    this.addresses = new Float64Array(words.buffer);
    this.ownAddress = held.bundle.address;
  }

  /** Whether that queue pair is open and has room for a batch. If so, writes go there. */
  aim(rail: number, queuePair: number): boolean {
    const { words } = this;
    const generation = Atomics.load(words, pathWord(rail, Path.Open));
    const queued = (this.posted(rail, queuePair) - this.completed(rail, queuePair)) | 0;
    if (generation === 0 || queued + Limit.Batch > words[pathWord(rail, Path.Depth)]) return false;
    this.rail = rail;
    this.queuePair = queuePair;
    // If the path reopens while its keys are read, the post is refused for this generation.
    this.generation = generation;
    this.localKey = words[pathWord(rail, Path.LocalKey)] >>> 0;
    this.remoteKey = words[pathWord(rail, Path.RemoteKey)] >>> 0;
    this.remoteAddress = this.addresses[pathWord(rail, Path.RemoteAddress) >> 1];
    return true;
  }

  add(
    source: number,
    bytes: number,
    localKey: number,
    target: number,
    remoteKey: number,
    immediate: number,
  ): void {
    const { writes } = this;
    const at = this.count++ * WRITE_FIELDS;
    writes[at] = source;
    writes[at + 1] = bytes;
    writes[at + 2] = localKey;
    writes[at + 3] = target;
    writes[at + 4] = remoteKey;
    writes[at + 5] = immediate;
  }

  /** Adds a write between two offsets in the ends' own memory. */
  addInternal(from: number, to: number, bytes: number, immediate: number): void {
    this.add(
      this.ownAddress + from,
      bytes,
      this.localKey,
      this.remoteAddress + to,
      this.remoteKey,
      immediate,
    );
  }

  /** False if the path has just stopped. */
  post(): boolean {
    const { count } = this;
    this.count = 0;
    return this.verbs.post(
      this.held.bundle.handle,
      this.rail,
      this.generation,
      this.queuePair,
      this.writes,
      count,
    );
  }

  poll(): void {
    this.verbs.poll(this.held.bundle.handle);
  }

  posted(rail: number, queuePair: number): number {
    return this.words[nativeWord(rail, Native.Posted + queuePair)];
  }

  completed(rail: number, queuePair: number): number {
    return Atomics.load(this.words, nativeWord(rail, Native.Completed + queuePair));
  }

  hasSettled(rail: number, generation: number): boolean {
    return Atomics.load(this.words, pathWord(rail, Path.Settled)) >= generation;
  }

  /** Asks the control thread for the path, if it is closed. */
  want(rail: number): void {
    if (Atomics.load(this.words, pathWord(rail, Path.Open)) === 0) this.ask(pathWord(rail, Path.Wanted));
  }

  /** Raises a flag for the control thread. */
  ask(word: number): void {
    if (Atomics.exchange(this.words, word, 1) === 0) native.ringBell(this.held.keeperBell);
  }
}
