import type { Landings } from '../link.js';
import type { ArrayKeys } from './arrays.js';
import { LANDING_BYTES, LANDINGS, LandingTable } from './landing-table.js';
import { Immediate, immediate, Limit, Region, Word } from './layout.js';
import type { Writer } from './writer.js';

/**
 * What a receiver tells its sender: credits for slots, and landings for the slices to come. All of it goes on
 * one queue pair until that has stopped at both ends, so a later word is never overwritten by an earlier.
 */
export class Feedback {
  readonly table: LandingTable;
  private landings: Landings | undefined = undefined;
  // Counts of slices: those that `landings` has been asked about, the last that has one, and those written.
  private planned = 0;
  private tabled = 0;
  private announced = 0;
  private rail = 0;
  private generation = 0;

  constructor(
    private readonly words: Int32Array,
    private readonly writer: Writer,
    private readonly arrays: ArrayKeys,
    private readonly rails: number,
  ) {
    this.table = new LandingTable(words.buffer, Region.OwnLandings);
  }

  expect(landings: Landings, released: number): void {
    this.landings = landings;
    this.planned = released;
    this.plan(released);
    if (!this.aim()) return;
    this.addLandings(released);
    if (this.writer.count > 0) this.writer.post();
  }

  credit(released: number): void {
    const credit = immediate(Word.Credit, released);
    // Before the post, so that the control thread carries it if the path stops without delivering it.
    Atomics.store(this.words, Word.OwnCredit, credit);
    this.plan(released);
    if (this.aim()) {
      this.addLandings(released);
      this.writer.addInternal(0, 0, 0, credit);
      if (this.writer.post()) return;
    }
    this.writer.ask(Word.CreditStranded);
  }

  private plan(released: number): void {
    const { arrays, landings } = this;
    if (landings === undefined) return;
    for (; this.planned < released + Limit.Lookahead; this.planned++) {
      if (!landings.next()) {
        this.landings = undefined;
        return;
      }
      if (!arrays.find(landings.address, landings.bytes)) continue;
      this.table.set(this.planned, landings.address, landings.bytes, arrays.keys);
      this.tabled = this.planned + 1;
    }
  }

  private aim(): boolean {
    const { writer } = this;
    if (!writer.hasSettled(this.rail, this.generation)) {
      return writer.aim(this.rail, 0) && writer.generation === this.generation;
    }
    for (let rail = 0; rail < this.rails; rail++) {
      if (!writer.aim(rail, 0)) continue;
      this.rail = rail;
      this.generation = writer.generation;
      // The old path may have lost some.
      this.announced = 0;
      return true;
    }
    return false;
  }

  /** Two writes where the entries wrap around the table. */
  private addLandings(released: number): void {
    for (let first = Math.max(this.announced, released); first < this.tabled; first = this.announced) {
      const entry = first % LANDINGS;
      const count = Math.min(this.tabled - first, LANDINGS - entry);
      const offset = entry * LANDING_BYTES;
      this.announced = first + count;
      const value = this.announced === this.tabled ? immediate(Word.Landings, this.tabled) : Immediate.None;
      this.writer.addInternal(
        Region.OwnLandings + offset,
        Region.PeerLandings + offset,
        count * LANDING_BYTES,
        value,
      );
    }
  }
}
