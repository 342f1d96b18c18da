import { native } from '../../native/core.js';
import { ibverbs } from '../../native/verbs.js';
import { Header, type Landings, type Link, type LinkTerms, Size, type Stamp } from '../link.js';
import { ArrayKeys } from './arrays.js';
import { Feedback } from './feedback.js';
import {
  announces,
  Ending,
  Immediate,
  Limit,
  memoryBytes,
  Path,
  pathWord,
  Region,
  Slot,
  SLOTS,
  slotStride,
  Word,
} from './layout.js';
import type { HeldLink } from './link-keeper.js';
import { portName } from './ports.js';
import { Sender } from './sender.js';
import { Writer } from './writer.js';

/** Stops the queue pairs at once. The control thread then lets go of the rest. */
export function closeHeldLink({ bundle, keeperBell }: HeldLink): void {
  Atomics.store(new Int32Array(native.view(bundle.address, Region.Reason)), Word.Closed, 1);
  ibverbs().closeBundle(bundle.handle);
  native.ringBell(keeperBell);
  ibverbs().release(bundle.handle);
}

/**
 * A link over RC queue pairs, on the engine's thread. A slice is an RDMA write into the peer's slot, or into
 * a landing that the peer has announced, and its immediate value says that it is there. Slices may come by any
 * queue pair in any order; their slots put them back in line.
 */
export class VerbsLink implements Link {
  readonly descriptors: readonly number[];
  readonly wakesOnWritable = false;
  ended: string | undefined = undefined;
  readonly inbox: Int32Array;
  inboxAt = (Region.Slots + Slot.HeaderOffset) >> 2;
  incoming = 0;
  outgoing = 0;

  private readonly start: number;
  private readonly stride: number;
  private readonly writer: Writer;
  private readonly arrays: ArrayKeys;
  private readonly sender: Sender;
  private readonly feedback: Feedback;
  private released = 0;
  private slot = 0;
  private bytesLanded = 0;

  constructor(
    socket: number,
    private readonly held: HeldLink,
    terms: LinkTerms,
  ) {
    const { bundle, rails, engineBell } = held;
    this.descriptors = [socket, engineBell, ...bundle.channels];
    this.start = bundle.address;
    this.stride = slotStride(terms.slotBytes);
    this.inbox = new Int32Array(native.view(this.start, memoryBytes(terms.slotBytes)));
    this.writer = new Writer(held, this.inbox);
    this.arrays = new ArrayKeys(bundle.handle, terms);
    this.sender = new Sender(this.inbox, this.writer, this.stride, rails.length, terms.settings.queuePairs);
    this.feedback = new Feedback(this.inbox, this.writer, this.arrays, rails.length);
  }

  expect(landings: Landings): void {
    this.feedback.expect(landings, this.released);
  }

  peek(): boolean {
    if (this.hasArrived()) return true;
    this.poll();
    return this.hasArrived();
  }

  fetch(): boolean {
    this.incoming =
      this.inbox[this.slot] & Immediate.Landed
        ? this.feedback.table.addressOf(this.released)
        : this.start + this.inboxAt * 4 + Header.Bytes;
    return true;
  }

  isRevoked(): boolean {
    return false;
  }

  release(): void {
    const { inbox } = this;
    if (inbox[this.slot] & Immediate.Landed)
      this.bytesLanded += inbox[this.inboxAt + Header.Size] & Size.Bytes;
    this.slot = ++this.released % SLOTS;
    this.inboxAt = (Region.Slots + this.slot * this.stride + Slot.HeaderOffset) >> 2;
    if (this.slot % Limit.CreditBatch === 0) this.feedback.credit(this.released);
  }

  reserve(): boolean {
    const { sender } = this;
    this.outgoing = this.start + sender.nextPayload();
    if (sender.hasRoom()) return true;
    this.poll();
    sender.advance();
    return sender.hasRoom();
  }

  sendsFrom(address: number, bytes: number, lent: boolean): boolean {
    return lent && this.arrays.find(address, bytes);
  }

  send(stamp: Stamp, size: number, address: number): boolean {
    this.sender.send(stamp, size, address === this.outgoing ? 0 : address, this.arrays.keys);
    return false;
  }

  /** Only an acknowledged slice is safe: any other may have to be sent again. */
  flush(): boolean {
    this.poll();
    this.sender.advance();
    return this.sender.isFlushed();
  }

  arm(): void {
    ibverbs().arm(this.held.bundle.handle);
  }

  wake(descriptor: number): void {
    const { handle, channels } = this.held.bundle;
    if (channels.includes(descriptor)) ibverbs().takeNotices(handle, channels.indexOf(descriptor));
    this.poll();
  }

  details(): Record<string, unknown> {
    const rails = this.held.rails.map(({ own, peer }, rail) => ({
      port: portName(own),
      peerPort: portName(peer),
      open: this.inbox[pathWord(rail, Path.Open)] !== 0,
      attributes:
        this.inbox[pathWord(rail, Path.Open)] === 0
          ? undefined
          : ibverbs().queryPath(this.held.bundle.handle, rail),
      ...this.sender.counts[rail],
      failovers: this.inbox[pathWord(rail, Path.Failovers)],
      evictions: this.inbox[pathWord(rail, Path.Evictions)],
    }));
    return { bytesLanded: this.bytesLanded, rails };
  }

  close(): void {
    closeHeldLink(this.held);
  }

  private hasArrived(): boolean {
    return announces(Atomics.load(this.inbox, this.slot), this.released);
  }

  private poll(): void {
    this.writer.poll();
    const ending = Atomics.load(this.inbox, Word.Ended);
    if (ending === 0 || this.ended !== undefined) return;
    this.ended = Buffer.from(this.inbox.buffer, Region.Reason, this.inbox[Word.ReasonBytes]).toString();
    if (ending === Ending.PeerClosed) this.sender.forgive();
  }
}
