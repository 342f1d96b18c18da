import { Header, Size, type Stamp, writeStamp } from '../link.js';
import { LandingTable } from './landing-table.js';
import { announces, countIn, Immediate, immediate, Limit, Region, Slot, SLOTS, Word } from './layout.js';
import type { Writer } from './writer.js';

/** Short slices wait for this much company, or for their step's end. The next batch takes the next queue pair. */
const BATCH_BYTES = 32 * 1024;

const enum State {
  Delivered,
  Waiting,
  /** In the batch that is being made. */
  Gathered,
  Posted,
}

/** What is known of the slice in one slot. */
class Flight {
  state = State.Delivered;
  bytes = 0;
  /** The array that the payload is lent from, or 0 if it is in the slot. */
  lentFrom = 0;
  readonly keys = new Uint32Array(2 * Limit.Rails);
  rail = 0;
  queuePair = 0;
  generation = 0;
  /** The slice has arrived once its queue pair has completed this many writes. */
  ticket = 0;
}

export interface RailCounts {
  bytesSent: number;
  slicesSent: number;
  /** Slices that did not arrive on this rail, and were sent again. */
  retries: number;
}

/**
 * The sending half of a verbs link. A slice keeps its slot until it is known to have arrived: from its
 * completion or, if its path has stopped, from the receiver's report. Only those that did not are sent again.
 */
export class Sender {
  readonly counts: RailCounts[];
  private readonly flights = Array.from({ length: SLOTS }, () => new Flight());
  private readonly landings: LandingTable;
  // Counts of slices. All before `delivered` have arrived, and all before `credited` have been released.
  private sent = 0;
  private delivered = 0;
  private credited = 0;
  /** The receiver's landings have come for the slices before this. */
  private announced = 0;
  private waiting = 0;
  private waitingBytes = 0;
  private turn = 0;

  constructor(
    private readonly words: Int32Array,
    private readonly writer: Writer,
    private readonly stride: number,
    private readonly rails: number,
    private readonly queuePairs: number,
  ) {
    this.landings = new LandingTable(words.buffer, Region.PeerLandings);
    this.counts = Array.from({ length: rails }, () => ({ bytesSent: 0, slicesSent: 0, retries: 0 }));
  }

  /** Where the next slice's payload goes, as an offset in the link's memory. */
  nextPayload(): number {
    return this.slotOffset(SLOTS + (this.sent % SLOTS)) + Slot.PayloadOffset;
  }

  hasRoom(): boolean {
    if (this.sent - this.credited === SLOTS) {
      this.credited = Math.max(
        this.credited,
        this.takeCount(Word.Credit),
        this.takeCount(Word.CarriedCredit),
      );
    }
    return this.sent - this.credited < SLOTS && this.sent - this.delivered < SLOTS;
  }

  isFlushed(): boolean {
    return this.delivered === this.sent;
  }

  /** `lentFrom` is 0 for a payload in the slot, and otherwise `keys` are its array's. */
  send(stamp: Stamp, size: number, lentFrom: number, keys: Uint32Array): void {
    const at = (this.nextPayload() - Header.Bytes) >> 2;
    const flight = this.flights[this.sent++ % SLOTS];
    this.words[at + Header.Sequence] = this.sent;
    this.words[at + Header.Size] = size;
    writeStamp(this.words, at, stamp);
    flight.bytes = size & Size.Bytes;
    flight.lentFrom = lentFrom;
    if (lentFrom !== 0) flight.keys.set(keys);
    this.enqueue(flight);
    // A landing for it may have come.
    if (flight.bytes >= Limit.DirectBytes) this.writer.poll();
    if (size & Size.Last || this.waitingBytes >= BATCH_BYTES || this.waiting >= Limit.Batch) this.post();
  }

  /** Learns what has arrived, and posts what is waiting. */
  advance(): void {
    const { writer } = this;
    for (let slice = this.delivered; slice < this.sent; slice++) {
      const flight = this.flights[slice % SLOTS];
      if (flight.state === State.Posted) {
        // In this order: once its generation has settled, the count is the next generation's.
        const completed = ((writer.completed(flight.rail, flight.queuePair) - flight.ticket) | 0) >= 0;
        if (writer.hasSettled(flight.rail, flight.generation)) this.readReport(slice, flight);
        else if (completed) flight.state = State.Delivered;
      }
      if (slice === this.delivered && flight.state === State.Delivered) this.delivered++;
    }
    if (this.waiting > 0) this.post();
  }

  /** A peer that has taken its last slice may close before its acknowledgement has got through. */
  forgive(): void {
    for (const flight of this.flights) if (flight.state === State.Posted) flight.state = State.Delivered;
  }

  private readReport(slice: number, flight: Flight): void {
    if (announces(Atomics.load(this.words, Word.PeerSlots + (slice % SLOTS)), slice))
      flight.state = State.Delivered;
    else {
      this.counts[flight.rail].retries++;
      this.enqueue(flight);
    }
  }

  private enqueue(flight: Flight): void {
    flight.state = State.Waiting;
    this.waiting++;
    this.waitingBytes += flight.bytes;
  }

  private post(): void {
    const { writer, words } = this;
    this.announced = Math.max(this.announced, this.takeCount(Word.Landings));
    for (let next = this.delivered; this.waiting > 0 && this.aimAtNextQueuePair();) {
      const first = next;
      for (
        let bytes = 0;
        next < this.sent && bytes < BATCH_BYTES && writer.count + 2 <= Limit.Batch;
        next++
      ) {
        const flight = this.flights[next % SLOTS];
        if (flight.state !== State.Waiting) continue;
        this.gather(next, flight);
        bytes += flight.bytes;
      }
      const posted = writer.post();
      for (let slice = first; slice < next; slice++) {
        const flight = this.flights[slice % SLOTS];
        if (flight.state !== State.Gathered) continue;
        if (posted) this.recordPost(flight);
        else flight.state = State.Waiting;
      }
      if (!posted) next = first;
    }
    words[Word.Backlog] = this.waiting;
  }

  /** Takes the rails in turn, and on each its queue pairs. */
  private aimAtNextQueuePair(): boolean {
    const { rails, writer } = this;
    const turns = rails * this.queuePairs;
    for (let tried = 0; tried < turns; tried++) {
      const turn = (this.turn = (this.turn + 1) % turns);
      if (writer.aim(turn % rails, (turn / rails) | 0)) return true;
      this.words[Word.Backlog] = this.waiting;
      writer.want(turn % rails);
    }
    return false;
  }

  /** One write if the payload goes from slot to slot. Otherwise two, and the header's completes the slice. */
  private gather(slice: number, flight: Flight): void {
    const { writer, landings } = this;
    const { bytes, lentFrom } = flight;
    const slot = slice % SLOTS;
    const from = this.slotOffset(SLOTS + slot) + Slot.HeaderOffset;
    const to = this.slotOffset(slot) + Slot.HeaderOffset;
    const lands = slice < this.announced && landings.has(slice, bytes);
    flight.state = State.Gathered;
    if (lentFrom === 0 && !lands)
      return writer.addInternal(from, to, Header.Bytes + bytes, immediate(slot, slice + 1));
    writer.add(
      lentFrom === 0 ? writer.ownAddress + from + Header.Bytes : lentFrom,
      bytes,
      lentFrom === 0 ? writer.localKey : flight.keys[writer.rail],
      lands ? landings.addressOf(slice) : writer.remoteAddress + to + Header.Bytes,
      lands ? landings.keyOf(slice, writer.rail) : writer.remoteKey,
      Immediate.None,
    );
    writer.addInternal(from, to, Header.Bytes, immediate(lands ? slot | Immediate.Landed : slot, slice + 1));
  }

  private recordPost(flight: Flight): void {
    const { rail, queuePair, generation } = this.writer;
    flight.state = State.Posted;
    flight.rail = rail;
    flight.queuePair = queuePair;
    flight.generation = generation;
    flight.ticket = this.writer.posted(rail, queuePair);
    this.waiting--;
    this.waitingBytes -= flight.bytes;
    this.counts[rail].slicesSent++;
    this.counts[rail].bytesSent += flight.bytes;
  }

  /** The count in a word's immediate, or 0. Taking it keeps an old one from ever passing for a new. */
  private takeCount(word: Word): number {
    const value = this.words[word] === 0 ? 0 : Atomics.exchange(this.words, word, 0);
    return value === 0 ? 0 : countIn(value, this.sent);
  }

  private slotOffset(slot: number): number {
    return Region.Slots + slot * this.stride;
  }
}
