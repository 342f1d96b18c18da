/**
 * Tagged messages with one peer. A short one is sent at once, and waits at the receiver as a copy if it is
 * early. A long one is offered, and its slices follow when its receive has accepted it. So whatever is on the
 * link can always be taken off, and an unmatched message holds up no other.
 */
import { DataType, ELEMENT_BYTES, TYPE_NAMES } from '../data-types.js';
import { RingwireError } from '../errors.js';
import { Fifo } from '../fifo.js';
import { Channel, partyOf } from '../group-spec.js';
import { copyBytes, native } from '../native/core.js';
import { countOf, Kind, mismatch, packShape, readStamp, Shape } from '../signature.js';
import { Header, type Link, Size } from '../transports/link.js';
import type { Call } from './call.js';
import { type Arrival, ByTag, EarlyMessages, weightOf } from './early-messages.js';
import type { Group } from './group.js';
import type { Route } from './route.js';
import { Task, Turn } from './task.js';

const MAX_EAGER_BYTES = 64 * 1024;
/** Past this, a peer's early messages stay on the link, and hold it back, until some call needs the link. */
const MAX_EARLY_BYTES = 4 * 2 ** 20;
/** How much may be sent at once and not yet received. Beyond it short messages are offered too, which bounds memory. */
const EAGER_CREDIT = 16 * 2 ** 20;
const CREDIT_PER_FRAME = EAGER_CREDIT / 4;

/** A frame's stamp has this as its kind, the tag as its root, and the offer's number as its call. */
const enum Frame {
  Eager,
  Offer,
  Accept,
  Data,
  Credit,
}

function describeMessage(verb: string, type: DataType, count: number, peer: number, tag: number): string {
  if (type === DataType.Object) return `${verb}Object(peer ${peer}, tag ${tag})`;
  return `${verb}(${count} ${TYPE_NAMES[type]}, peer ${peer}, tag ${tag})`;
}

export class Mailbox extends Task {
  readonly callNumber = undefined;
  /** Undefined for a rank's messages to itself. */
  private readonly route: Route | undefined;
  private readonly eagerBytes: number;
  private readonly pending = new Set<Call>();
  private readonly stamp = { call: 0, shape: 0, count: 0, root: 0, digest: 0 };

  // A send passes through these in turn.
  private readonly unsent = new Fifo<Call>();
  private readonly offered = new Map<number, Call>();
  private readonly streaming = new Fifo<Call>();
  private readonly flushing: Call[] = [];
  private offers = 0;
  private streamed = 0;
  private credit = EAGER_CREDIT;

  private readonly early = new EarlyMessages();
  private creditOwed = 0;
  private readonly posted = new ByTag<Call>();
  private readonly toAccept = new Fifo<number>();
  private readonly filling = new Fifo<Call>();
  private filled = 0;

  constructor(
    group: Group,
    private readonly peer: number,
  ) {
    super(group);
    this.route = peer === group.spec.rank ? undefined : group.routeTo(peer, Channel.Messages);
    this.eagerBytes = Math.min(MAX_EAGER_BYTES, group.spec.slotBytes);
  }

  add(call: Call): void {
    this.pending.add(call);
    if (call.kind === Kind.Receive) {
      const arrival = this.early.shift(call.tag);
      if (!arrival) return this.posted.push(call.tag, call);
      this.deliver(call, arrival);
    } else if (this.route) {
      this.unsent.push(call);
    } else {
      this.arrive(call.tag, { type: call.type, count: call.count, content: copyOf(call.input, call.bytes) });
      this.finish(call);
    }
  }

  advance(): boolean {
    if (this.route === undefined || !this.group.connect(this.route)) return false;
    const link = this.route.link!;
    // The link may still hold the addresses of these.
    if (this.route.unflushed)
      for (const call of [...this.flushing, this.streaming.first]) this.checkIntact(call);
    let frames = 0;
    for (; frames < Turn.Slices && this.sendFrame(link); frames++)
      if (!this.route.unflushed) this.finishFlushed();
    if (this.route.unflushed && link.flush()) {
      this.route.unflushed = false;
      this.finishFlushed();
      frames++;
    }
    while (frames < 2 * Turn.Slices && this.pending.size > 0 && this.receiveFrame(link)) frames++;
    return frames > 0;
  }

  /** Whether it has no call of its own to read the link for, but room for early messages. */
  isListening(): boolean {
    return this.isIdle() && this.route?.link !== undefined && this.early.weight < MAX_EARLY_BYTES;
  }

  /** Returns whether there were any. */
  takeEarly(): boolean {
    let frames = 0;
    try {
      while (frames < Turn.Slices && this.isListening() && this.receiveFrame(this.route!.link!)) frames++;
    } catch (error) {
      this.group.failWith(error);
      return true;
    }
    return frames > 0;
  }

  isIdle(): boolean {
    return this.pending.size === 0;
  }

  pendingCalls(): Call[] {
    return [...this.pending];
  }

  clear(): void {
    this.pending.clear();
  }

  waitsOn(): Route[] {
    return this.route ? [this.route] : [];
  }

  describe([call]: Iterable<Call> = this.pending): string {
    return describeMessage(
      call.kind === Kind.Send ? 'send' : 'recv',
      call.type,
      call.count,
      this.peer,
      call.tag,
    );
  }

  private sendFrame(link: Link): boolean {
    if (this.creditOwed >= CREDIT_PER_FRAME) {
      if (!this.transmit(link, Frame.Credit, 0, 0, 0)) return false;
      this.creditOwed -= CREDIT_PER_FRAME;
      return true;
    }
    const accepted = this.toAccept.first;
    if (accepted !== undefined) {
      if (!this.transmit(link, Frame.Accept, accepted, 0, 0)) return false;
      this.toAccept.shift();
      return true;
    }
    const call = this.unsent.first ?? this.streaming.first;
    // Sends that flush together settle together, and room on a socket may depend on a receive for a later one.
    if (call === undefined || this.flushing.length >= (link.wakesOnWritable ? 1 : Turn.Slices)) return false;
    this.checkIntact(call);
    if (call === this.streaming.first) {
      const bytes = Math.min(this.group.spec.slotBytes, call.bytes - this.streamed);
      if (!this.transmit(link, Frame.Data, 0, call.input + this.streamed, bytes)) return false;
      this.streamed += bytes;
      if (this.streamed < call.bytes) return true;
      this.streamed = 0;
      this.flushing.push(this.streaming.shift()!);
    } else if (call.bytes <= this.eagerBytes && this.credit > 0) {
      if (!this.transmit(link, Frame.Eager, 0, call.input, call.bytes, call)) return false;
      this.credit -= weightOf(call.bytes);
      this.flushing.push(this.unsent.shift()!);
    } else {
      // More credit may be waiting on the link.
      if (call.bytes <= this.eagerBytes && this.receiveFrame(link)) return true;
      if (!this.transmit(link, Frame.Offer, this.offers, 0, 0, call)) return false;
      this.offered.set(this.offers, this.unsent.shift()!);
      this.offers = (this.offers + 1) | 0;
    }
    return true;
  }

  private transmit(
    link: Link,
    frame: Frame,
    offer: number,
    address: number,
    bytes: number,
    call?: Call,
  ): boolean {
    if (!link.reserve(bytes)) return false;
    const { stamp } = this;
    stamp.call = offer;
    stamp.shape = call ? packShape(frame, call.type, 0, call.count) : frame;
    stamp.count = call ? call.count | 0 : 0;
    stamp.root = call ? call.tag : 0;
    const lent = frame === Frame.Data;
    const staged = !link.sendsFrom(address, bytes, lent);
    if (staged && bytes > 0) copyBytes(link.outgoing, 0, address, bytes);
    this.route!.countSent(bytes, staged);
    this.route!.unflushed = !link.send(stamp, bytes, staged ? link.outgoing : address, lent);
    return true;
  }

  private receiveFrame(link: Link): boolean {
    if (!link.peek(0, 0)) return false;
    const stamp = readStamp(link.inbox, link.inboxAt);
    const bytes = link.inbox[link.inboxAt + Header.Size] & Size.Bytes;
    const frame: Frame = stamp.shape & Shape.Field;
    const type: DataType = (stamp.shape >> Shape.Type) & Shape.Field;
    const count = countOf(stamp);
    const filling = frame === Frame.Data ? this.filling.first : undefined;
    const allowed = filling
      ? filling.bytes - this.filled
      : frame === Frame.Eager
        ? count * ELEMENT_BYTES[type]
        : 0;
    if (filling ? bytes > allowed : bytes !== allowed)
      throw new Error(`rank ${this.peer} sent a malformed slice`);
    this.checkIntact(filling);
    const landing = filling ? filling.output + this.filled : 0;
    if (bytes > this.group.spec.slotBytes) throw new Error(`rank ${this.peer} sent an oversized slice`);
    if (!link.fetch(landing)) return false;

    if (filling) {
      if (link.incoming !== landing) copyBytes(landing, 0, link.incoming, bytes);
      if (link.isRevoked()) return false;
      this.filled += bytes;
      if (this.filled === filling.bytes) {
        this.filled = 0;
        this.finish(this.filling.shift()!);
      }
    } else if (frame === Frame.Eager) {
      const call = this.posted.shift(stamp.root);
      if (call) this.fill(call, type, count, link.incoming);
      else this.arrive(stamp.root, { type, count, content: copyOf(link.incoming, bytes) });
    } else if (frame === Frame.Credit) {
      this.credit += CREDIT_PER_FRAME;
    } else if (frame === Frame.Offer) {
      this.arrive(stamp.root, { type, count, content: stamp.call });
    } else {
      const accepted = this.offered.get(stamp.call);
      if (!accepted) throw new Error(`rank ${this.peer} accepted a message that was not offered`);
      this.offered.delete(stamp.call);
      this.streaming.push(accepted);
    }
    link.release();
    this.route!.countReceived(bytes);
    return true;
  }

  private arrive(tag: number, arrival: Arrival): void {
    const call = this.posted.shift(tag);
    if (call) return this.deliver(call, arrival);
    this.early.push(tag, arrival);
  }

  private deliver(call: Call, { type, count, content }: Arrival): void {
    if (typeof content === 'number') {
      this.match(call, type, count);
      this.toAccept.push(content);
      this.filling.push(call);
    } else {
      // The call holds the copy, or the collector could take it while only its address is in use.
      call.packed = content;
      this.fill(call, type, count, native.addressOf(content));
    }
  }

  private fill(call: Call, type: DataType, count: number, address: number): void {
    this.match(call, type, count);
    this.checkIntact(call);
    if (count > 0) copyBytes(call.output, 0, address, call.bytes);
    this.creditOwed += weightOf(call.bytes);
    this.finish(call);
  }

  private match(call: Call, type: DataType, count: number): void {
    if (type === DataType.Object && call.type === type) {
      call.received = new Uint8Array(count);
      call.count = count;
      call.output = native.addressOf(call.received);
    } else if (call.type !== type || call.count !== count) {
      const { spec } = this.group;
      throw RingwireError.from(
        mismatch(
          [partyOf(spec, spec.rank), this.describe([call])],
          [partyOf(spec, this.peer), describeMessage('send', type, count, spec.rank, call.tag)],
          'A receive must have the type and length of its message.',
        ),
      );
    }
  }

  private checkIntact(call: Call | undefined): void {
    if (call?.isIntact() === false) throw this.group.detachedBuffer();
  }

  private finishFlushed(): void {
    while (this.flushing.length > 0) this.finish(this.flushing.shift()!);
  }

  private finish(call: Call): void {
    this.pending.delete(call);
    this.group.engine.settle(call, undefined);
  }
}

function copyOf(address: number, bytes: number): Uint8Array {
  const copy = Buffer.allocUnsafe(bytes);
  if (bytes > 0) copyBytes(native.addressOf(copy), 0, address, bytes);
  return copy;
}
