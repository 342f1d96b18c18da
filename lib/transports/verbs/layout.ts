/**
 * A verbs link's memory, which is the same at both ends. It begins with the words through which the addon, the
 * engine's thread and the control thread talk; the first of them are `Board` in addon/verbs_path.h.
 *
 * A link has a **path** on each of its rails: some queue pairs, which open and stop together. Each time that
 * a path opens, it has a new **generation**.
 */
import { LINK_CAPACITY } from '../../algorithms/plan.js';

export const enum Limit {
  Rails = 4,
  QueuePairs = 16,
  /** Writes in one post. */
  Batch = 16,
  /** Enough for every slot's two writes and the credits and landings beside them. */
  QueueDepth = 128,
  /** Slices that one credit returns. */
  CreditBatch = 8,
  /** Below this, a copy costs less than a second write. */
  DirectBytes = 4096,
  /** How far past the released slices landings are announced. Their tables hold twice as many. */
  Lookahead = 32,
}

export const SLOTS = LINK_CAPACITY + Limit.CreditBatch;

/** Offsets in 32-bit words. Those below SLOTS hold the latest immediate for each slot. */
export const enum Word {
  /** Immediates that are not slices. */
  Credit = 128,
  Landings,
  Proof,
  /** A block of `Native` words for each rail. */
  NativeRails = 256,
  /** A block of `Path` words for each rail. */
  Paths = 400,

  // Written by the engine's thread.
  Closed = 464,
  /** The latest credit, and whether the control thread must carry it because no path could. */
  OwnCredit,
  CreditStranded,
  /** Some slices are waiting for a path. */
  Backlog,

  // Written by the control thread.
  Ended = 480,
  ReasonBytes,
  /** A credit that came over the socket. */
  CarriedCredit,
  /** The peer's slot words, as they were when a path had stopped. */
  PeerSlots = 512,
}

export const enum Native {
  Status,
  Posted,
  Completed = Posted + Limit.QueuePairs,
  Words = Completed + Limit.QueuePairs,
}

export const enum Path {
  /** The generation that takes writes, or 0. */
  Open,
  /** The last generation that both ends have stopped. `Word.PeerSlots` says what it delivered. */
  Settled,
  /** Set by the engine's thread to have the path opened. */
  Wanted,
  LocalKey,
  RemoteKey,
  Depth,
  Failovers,
  Evictions,
  /** A float64: where the peer's memory is. */
  RemoteAddress,
  Words = 16,
}

export const enum Ending {
  PeerClosed = 1,
  Failed,
}

/** Offsets in bytes. */
export const enum Region {
  Reason = 4096,
  OwnLandings = 8192,
  PeerLandings = 12288,
  /** Test transfers go from here to here. They are longer than any MTU. */
  Proof = 16384,
  Slots = 24576,
}

export const enum Slot {
  /** The header ends where the payload's first cache line begins. */
  HeaderOffset = 32,
  PayloadOffset = 64,
}

export function slotStride(slotBytes: number): number {
  return Slot.PayloadOffset + Math.ceil(slotBytes / 64) * 64;
}

/** The slots for receiving come first, then those for sending. */
export function memoryBytes(slotBytes: number): number {
  return Region.Slots + 2 * SLOTS * slotStride(slotBytes);
}

export function nativeWord(rail: number, word: number): number {
  return Word.NativeRails + rail * Native.Words + word;
}

export function pathWord(rail: number, word: Path): number {
  return Word.Paths + rail * Path.Words + word;
}

/** An immediate value names a word in its low byte, and holds the low bits of a count of slices. */
export const enum Immediate {
  None = -1,
  /** The payload is at the landing that the receiver announced, not in the slot. */
  Landed = 0x100,
  CountShift = 9,
}

export function immediate(word: number, count: number): number {
  return ((count << Immediate.CountShift) | word) >>> 0;
}

/** The whole count in an immediate, given one that is near it. */
export function countIn(value: number, near: number): number {
  return near + ((value - (near << Immediate.CountShift)) >> Immediate.CountShift);
}

/** Whether a slot's word says that the slice with this number, counted from 0, has arrived. */
export function announces(value: number, slice: number): boolean {
  return countIn(value, slice) === slice + 1;
}
