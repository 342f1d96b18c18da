import { LINK_CAPACITY } from '../../algorithms/plan.js';
import { copyBytes, native, receivePieces, sendPieces } from '../../native/core.js';
import { endOfSocket } from '../doorbell.js';
import { Header, type Link, Size, type Stamp, writeStamp } from '../link.js';

const enum Slot {
  /** The header ends where the payload's first cache line begins. */
  HeaderOffset = 32,
  PayloadOffset = 64,
  /** Below this, one piece is quicker for the kernel than two. */
  DirectBytes = 1024,
}

/**
 * A link over a TCP socket. Slices go straight between the caller's arrays and the kernel. What the kernel
 * will not take yet waits in a backlog of slots, so the link's capacity does not depend on socket buffers.
 */
export class TcpLink implements Link {
  readonly descriptors: readonly number[];
  readonly wakesOnWritable = true;
  ended: string | undefined = undefined;
  /** The slot for receiving, then those of the backlog. */
  readonly inbox: Int32Array;
  readonly inboxAt = Slot.HeaderOffset / 4;
  incoming = 0;
  outgoing = 0;

  private readonly mapping: number;
  private readonly start: number;
  private readonly stride: number;
  /** Bytes of the next slice that have been read, counting its header. */
  private read = 0;
  private sent = 0;
  private readonly payloads = new Float64Array(LINK_CAPACITY);
  private oldest = 0;
  private waiting = 0;
  /** Bytes of the oldest waiting slice that have been written. */
  private written = 0;

  constructor(
    private readonly socket: number,
    slotBytes: number,
  ) {
    this.descriptors = [socket];
    this.stride = Slot.PayloadOffset + Math.ceil(slotBytes / 64) * 64;
    const bytes = (1 + LINK_CAPACITY) * this.stride;
    this.mapping = native.map(-1, bytes, true);
    this.start = native.mappedAddress(this.mapping);
    this.inbox = new Int32Array(native.view(this.start, bytes));
  }

  peek(bytes: number, landing: number): boolean {
    if (this.read < Header.Bytes) this.readSome(bytes, landing);
    return this.read >= Header.Bytes;
  }

  fetch(landing: number): boolean {
    const bytes = this.inbox[this.inboxAt + Header.Size] & Size.Bytes;
    if (this.read < Header.Bytes + bytes) this.readSome(bytes, landing);
    this.incoming = this.placeFor(bytes, landing);
    return this.read === Header.Bytes + bytes;
  }

  isRevoked(): boolean {
    return false;
  }

  release(): void {
    this.read = 0;
  }

  reserve(): boolean {
    if (this.waiting === LINK_CAPACITY) this.flush();
    if (this.waiting === 0) this.oldest = 0;
    this.outgoing = this.start + this.offsetOf(this.oldest + this.waiting) + Slot.PayloadOffset;
    return this.waiting < LINK_CAPACITY;
  }

  sendsFrom(_address: number, bytes: number): boolean {
    return bytes >= Slot.DirectBytes;
  }

  send(stamp: Stamp, size: number, address: number, lent: boolean): boolean {
    const entry = (this.oldest + this.waiting++) % LINK_CAPACITY;
    const at = (this.offsetOf(entry) + Slot.HeaderOffset) >> 2;
    this.inbox[at + Header.Sequence] = this.sent = (this.sent + 1) | 0;
    this.inbox[at + Header.Size] = size;
    writeStamp(this.inbox, at, stamp);
    this.payloads[entry] = address;
    if (this.flush()) return true;
    if (!lent && address !== this.outgoing) {
      copyBytes(this.outgoing, 0, address, size & Size.Bytes);
      this.payloads[entry] = this.outgoing;
    }
    return false;
  }

  flush(): boolean {
    while (this.waiting > 0) {
      const offset = this.offsetOf(this.oldest) + Slot.HeaderOffset;
      const bytes = this.inbox[(offset >> 2) + Header.Size] & Size.Bytes;
      const moved = this.move(
        sendPieces,
        this.start + offset,
        this.payloads[this.oldest],
        bytes,
        this.written,
      );
      if (moved === 0) return false;
      this.written += moved;
      if (this.written < Header.Bytes + bytes) continue;
      this.written = 0;
      this.oldest = (this.oldest + 1) % LINK_CAPACITY;
      this.waiting--;
    }
    return true;
  }

  arm(): void {
    // The kernel gives every edge unasked.
  }

  wake(): void {
    // Reading and writing find out what has changed.
  }

  close(): void {
    native.release(this.mapping);
  }

  private offsetOf(entry: number): number {
    return (1 + (entry % LINK_CAPACITY)) * this.stride;
  }

  private placeFor(bytes: number, landing: number): number {
    return landing !== 0 && bytes >= Slot.DirectBytes ? landing : this.start + Slot.PayloadOffset;
  }

  /** Reads until the slice is whole or the socket is empty, so that the next edge is not missed. */
  private readSome(bytes: number, landing: number): void {
    const payload = this.placeFor(bytes, landing);
    while (this.read < Header.Bytes + bytes) {
      const moved = this.move(receivePieces, this.start + Slot.HeaderOffset, payload, bytes, this.read);
      if (moved === 0) return;
      this.read += moved;
    }
  }

  /** Moves what is left of a slice after `done` bytes, in one piece where it can. */
  private move(
    transfer: typeof sendPieces,
    header: number,
    payload: number,
    bytes: number,
    done: number,
  ): number {
    const moved =
      done >= Header.Bytes || payload === header + Header.Bytes
        ? transfer(this.socket, payload - Header.Bytes + done, Header.Bytes + bytes - done, 0, 0)
        : transfer(this.socket, header + done, Header.Bytes - done, payload, bytes);
    if (moved >= 0) return moved;
    this.ended ??= endOfSocket(moved);
    return 0;
  }
}
