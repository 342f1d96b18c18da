import { Limit } from './layout.js';

/** Offsets in float64s. The keys are 32-bit words, one for each rail. */
const enum Entry {
  /** Counted from 1, so that an empty entry names none. */
  Slice,
  Address,
  Bytes,
  Keys,
  Length = Keys + Limit.Rails / 2,
}

export const LANDINGS = 2 * Limit.Lookahead;
export const LANDING_BYTES = Entry.Length * 8;

/** Where a receiver wants its next slices. It fills a table of its own, and writes the entries to the sender's. */
export class LandingTable {
  private readonly numbers: Float64Array;
  private readonly keys: Uint32Array;

  constructor(memory: ArrayBufferLike, offset: number) {
    this.numbers = new Float64Array(memory, offset, LANDINGS * Entry.Length);
    this.keys = new Uint32Array(memory, offset, LANDINGS * Entry.Length * 2);
  }

  /** `keys` is as in ArrayKeys. */
  set(slice: number, address: number, bytes: number, keys: Uint32Array): void {
    const at = entryOf(slice);
    this.numbers[at + Entry.Slice] = slice + 1;
    this.numbers[at + Entry.Address] = address;
    this.numbers[at + Entry.Bytes] = bytes;
    for (let rail = 0; rail < Limit.Rails; rail++)
      this.keys[2 * (at + Entry.Keys) + rail] = keys[Limit.Rails + rail];
  }

  has(slice: number, bytes: number): boolean {
    const at = entryOf(slice);
    return this.numbers[at + Entry.Slice] === slice + 1 && this.numbers[at + Entry.Bytes] === bytes;
  }

  addressOf(slice: number): number {
    return this.numbers[entryOf(slice) + Entry.Address];
  }

  keyOf(slice: number, rail: number): number {
    return this.keys[2 * (entryOf(slice) + Entry.Keys) + rail];
  }
}

function entryOf(slice: number): number {
  return (slice % LANDINGS) * Entry.Length;
}
