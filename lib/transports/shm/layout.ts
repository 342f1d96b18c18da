import { LINK_CAPACITY } from '../../algorithms/plan.js';

/**
 * The file that two ranks share: a block for each rank, then the slots. Offsets are in 32-bit words from the
 * block's start. Words that different ranks write, or write at different times, are 128 bytes apart, since
 * processors fetch cache lines in pairs.
 */
export const enum Block {
  /** Set by the rank before it sleeps, and cleared by the peer that wakes it. */
  Asleep = 0,
  /** Set once what the rank has lent may change. */
  Closed = 32,
  /** How many of the peer's slices the rank has released. */
  Released = 64,
  /** A byte for each of them: the slot that the peer gets in return. */
  Returns = 65,
  /** The headers of the rank's own slices. */
  Ring = 96,
  EntryWords = 32,
  Entries = 32,
  Words = 2048,
}

/** `Header.Transport` holds a slot's number, or one of these. */
export const enum Where {
  /** In the header's own cache line. */
  Inline = 254,
  /** In the sender's heap, at the offset that follows the header. */
  Lent = 255,
}

export const enum Limit {
  InlineBytes = 32,
  /** Below this, a copy costs less than waiting for the reader. */
  LendBytes = 4096,
  /** Releases are published in batches, as each costs a fence. A power of two. */
  ReleaseBatch = 4,
  /** About as long as a short round trip. A slice is seen sooner from here than from a pass of the engine. */
  Looks = 1500,
}

export const SLOTS_PER_RANK = LINK_CAPACITY + Limit.ReleaseBatch;
export const SLOTS_OFFSET = 2 * Block.Words * 4;

/** The padding keeps slots from competing for the same cache sets. */
export function slotStride(slotBytes: number): number {
  return Math.ceil(slotBytes / 128) * 128 + 256;
}

export function fileBytes(slotBytes: number): number {
  return SLOTS_OFFSET + 2 * SLOTS_PER_RANK * slotStride(slotBytes);
}
