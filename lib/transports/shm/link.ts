import { native } from '../../native/core.js';
import { answerDoorbell, ringDoorbell } from '../doorbell.js';
import { Header, type Link, type LinkTerms, Size, type Stamp, writeStamp } from '../link.js';
import { Block, Limit, SLOTS_OFFSET, SLOTS_PER_RANK, slotStride, Where } from './layout.js';
import { PeerHeap } from './peer-heap.js';

export interface SharedFile {
  readonly mapping: number;
  readonly peerHeapFile: number;
  readonly side: 0 | 1;
}

/** x86 keeps loads in order, and stores too. There, Atomics would only add a third to a small call's time. */
const ordered = process.arch === 'x64';

function acquire(words: Int32Array, at: number): number {
  return ordered ? words[at] : Atomics.load(words, at);
}

function release(words: Int32Array, at: number, value: number): void {
  if (ordered) words[at] = value;
  else Atomics.store(words, at, value);
}

const enum Pool {
  Size = 64,
  Mask = Size - 1,
  None = -1,
}

/**
 * A link through shared memory.
 *
 * Moving a cache line between cores is the cost that matters, so slots change hands: a rank keeps the slot
 * that it has just read, whose lines it now holds, for its own next slice, and gives the peer its coldest
 * one in return. An answer thus travels in the slot of its question.
 */
export class SharedMemoryLink implements Link {
  readonly descriptors: readonly number[];
  readonly wakesOnWritable = false;
  ended: string | undefined = undefined;
  readonly inbox: Int32Array;
  inboxAt: number;
  incoming = 0;
  outgoing = 0;

  private readonly bytes: Uint8Array;
  private readonly offsets: Float64Array;
  private readonly start: number;
  private readonly stride: number;
  private readonly mine: number;
  private readonly theirs: number;
  private readonly window = SLOTS_PER_RANK;
  private readonly looks: number;
  private readonly heapBounds: Float64Array;
  private readonly peerHeap: PeerHeap;

  private sent = 0;
  /** How many of them the peer is known to have released. */
  private credited = 0;
  /** The last lent slice, while `lending`. */
  private lastLent = 0;
  private lending = false;
  private released = 0;
  /** This rank's free slots, from the coldest to the hottest. */
  private readonly pool = new Uint8Array(Pool.Size);
  private coldest = 0;
  private hottest = 0;
  /** The slot of the fetched slice, while this rank may keep it. */
  private held: number = Pool.None;
  /** The slot that the peer gets for the fetched slice. */
  private returned: number = Where.Inline;
  private reserved: number = Where.Inline;

  constructor(
    private readonly socket: number,
    private readonly file: SharedFile,
    terms: LinkTerms,
  ) {
    this.descriptors = [socket];
    this.start = native.mappedAddress(file.mapping);
    const blocks = native.view(this.start, SLOTS_OFFSET);
    this.inbox = new Int32Array(blocks);
    this.bytes = new Uint8Array(blocks);
    this.offsets = new Float64Array(blocks);
    this.stride = slotStride(terms.slotBytes);
    this.mine = file.side * Block.Words;
    this.theirs = Block.Words - this.mine;
    this.inboxAt = this.theirs + Block.Ring;
    // A peer that shares this core cannot send while this rank looks.
    this.looks = terms.crowded ? 1 : Limit.Looks;
    this.heapBounds = terms.heapBounds;
    this.peerHeap = new PeerHeap(file.peerHeapFile);
    for (let slot = 0; slot < SLOTS_PER_RANK; slot++)
      this.pool[this.hottest++] = file.side * SLOTS_PER_RANK + slot;
  }

  peek(): boolean {
    const { inbox, inboxAt } = this;
    const next = (this.released + 1) | 0;
    for (let look = 0; look < this.looks; look++) if (acquire(inbox, inboxAt) === next) return true;
    return false;
  }

  fetch(): boolean {
    const at = this.inboxAt;
    const where = this.inbox[at + Header.Transport];
    this.returned = where;
    if (where === Where.Inline) {
      this.incoming = this.start + at * 4 + Header.Bytes;
    } else if (where === Where.Lent) {
      const offset = this.offsets[(at + Header.Words) >> 1];
      this.incoming = this.peerHeap.addressOf(offset, this.inbox[at + Header.Size] & Size.Bytes);
    } else {
      this.incoming = this.addressOfSlot(where);
      this.held = where;
    }
    return true;
  }

  isRevoked(): boolean {
    if (this.returned !== Where.Lent) return false;
    const at = this.theirs + Block.Closed;
    // Elsewhere it takes a read-modify-write to keep the reads of the payload from moving past this one.
    return (ordered ? this.inbox[at] : Atomics.or(this.inbox, at, 0)) !== 0;
  }

  release(): void {
    const lent = this.returned === Where.Lent;
    if (this.held !== Pool.None) {
      if (this.hottest === this.coldest) this.collect();
      if (this.hottest !== this.coldest) this.keepHeldSlot();
      this.held = Pool.None;
    }
    this.bytes[(this.mine + Block.Returns) * 4 + (this.released & (Block.Entries - 1))] = this.returned;
    const released = (this.released = (this.released + 1) | 0);
    this.inboxAt = this.theirs + Block.Ring + (released & (Block.Entries - 1)) * Block.EntryWords;
    if (lent || (released & (Limit.ReleaseBatch - 1)) === 0)
      this.publish(this.mine + Block.Released, released);
  }

  reserve(bytes: number): boolean {
    if (((this.sent - this.credited) | 0) === this.window && !this.collect()) return false;
    if (bytes <= Limit.InlineBytes) {
      this.reserved = Where.Inline;
      this.outgoing = this.start + this.outboxAt() * 4 + Header.Bytes;
    } else {
      // With credit there is a free slot: each slice in flight accounts for one at most.
      this.reserved = this.held === Pool.None ? this.pool[(this.hottest - 1) & Pool.Mask] : this.held;
      this.outgoing = this.addressOfSlot(this.reserved);
    }
    return true;
  }

  sendsFrom(address: number, bytes: number, lent: boolean): boolean {
    return lent && bytes >= Limit.LendBytes && address < this.heapBounds[1] && address >= this.heapBounds[0];
  }

  send(stamp: Stamp, size: number, address: number): boolean {
    const words = this.inbox;
    const at = this.outboxAt();
    const sent = (this.sent = (this.sent + 1) | 0);
    let where = this.reserved;
    if (address !== this.outgoing) {
      where = Where.Lent;
      this.offsets[(at + Header.Words) >> 1] = address - this.heapBounds[0];
      this.lastLent = sent;
      this.lending = true;
    } else if (where !== Where.Inline) {
      if (where === this.held) this.keepHeldSlot();
      this.hottest = (this.hottest - 1) & Pool.Mask;
    }
    words[at + Header.Size] = size;
    writeStamp(words, at, stamp);
    words[at + Header.Transport] = where;
    this.publish(at, sent);
    // Claims the next header's cache line while this one crosses, so that the next send need not wait for it.
    words[this.outboxAt() + Header.Size] = 0;
    return !this.lending;
  }

  flush(): boolean {
    if (this.lending) this.collect();
    return !this.lending;
  }

  arm(): void {
    Atomics.store(this.inbox, this.mine + Block.Asleep, 1);
  }

  wake(): void {
    this.ended ??= answerDoorbell(this.socket);
  }

  close(): void {
    Atomics.store(this.inbox, this.mine + Block.Closed, 1);
    native.release(this.file.mapping);
    this.peerHeap.close();
  }

  private outboxAt(): number {
    return this.mine + Block.Ring + (this.sent & (Block.Entries - 1)) * Block.EntryWords;
  }

  private addressOfSlot(slot: number): number {
    return this.start + SLOTS_OFFSET + slot * this.stride;
  }

  private keepHeldSlot(): void {
    this.returned = this.pool[this.coldest];
    this.coldest = (this.coldest + 1) & Pool.Mask;
    this.pool[this.hottest] = this.held;
    this.hottest = (this.hottest + 1) & Pool.Mask;
    this.held = Pool.None;
  }

  private publish(at: number, count: number): void {
    release(this.inbox, at, count);
    // This load may overtake the store, which is why a rank keeps looking for a moment after it has armed.
    if (acquire(this.inbox, this.theirs + Block.Asleep) !== 0) this.wakePeer();
  }

  private wakePeer(): void {
    if (Atomics.exchange(this.inbox, this.theirs + Block.Asleep, 0) !== 0) ringDoorbell(this.socket);
  }

  /** Takes the credits and slots that the peer has given back. Returns whether there were any. */
  private collect(): boolean {
    const released = acquire(this.inbox, this.theirs + Block.Released);
    if (released === this.credited) return false;
    for (let slice = this.credited; slice !== released; slice = (slice + 1) | 0) {
      const slot = this.bytes[(this.theirs + Block.Returns) * 4 + (slice & (Block.Entries - 1))];
      if (slot >= Where.Inline) continue;
      this.coldest = (this.coldest - 1) & Pool.Mask;
      this.pool[this.coldest] = slot;
    }
    this.credited = released;
    if (((released - this.lastLent) | 0) >= 0) this.lending = false;
    return true;
  }
}
