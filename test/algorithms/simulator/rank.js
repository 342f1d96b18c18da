import { Area, LINK_CAPACITY, NOBODY, WINDOW } from '../../../dist/lib/algorithms/plan.js';
import { combine, complete, contribution, GARBAGE } from './values.js';

// Steps are kept as rows of integers: as objects, the plans of thousands of ranks would not fit in memory.
const [FROM, SOURCE, OPERAND, TARGET, TO, COUNT, COMPLETES, LENT, FIELDS] = Array(9).keys();
const NOWHERE = -1;

/** One rank running its plan in the engine's order, a slice at a time. */
export class SimulatedRank {
  /** The oldest slice on the link from each peer. Slices are chained by `next`. */
  inbox;
  /** The peer that must act before this rank can. */
  waitsFor = NOBODY;
  cost = { hops: 0, messages: 0, sent: 0, sentOffHost: 0 };
  #stage = 0;
  #round = 0;
  #row = 0;
  #slice = 0;
  #stageHasMore = false;

  constructor(problem, plan, { inputLength, outputLength, sliceLength, lends, ordered }) {
    Object.assign(this, { problem, sliceLength, lends, ordered, outputLength });
    this.inbox = new Array(problem.topology.size);
    const outputStart = problem.inPlace ? 0 : (inputLength ?? 0);
    const scratchStart = Math.max(inputLength ?? 0, outputStart + (outputLength ?? 0));
    this.laneStart = scratchStart + plan.scratchCount;
    this.starts = [0, outputStart, scratchStart];
    this.lengths = [inputLength, outputLength, plan.scratchCount];
    this.lanes = plan.lanes;
    this.memory = new Int32Array(this.laneStart + plan.lanes * WINDOW * sliceLength).fill(GARBAGE);
    for (let index = 0; index < (inputLength ?? 0); index++) {
      this.memory[index] = contribution(problem.rank, index);
    }
    this.stages = plan.stages.map((steps) => {
      const rows = new Int32Array(steps.length * FIELDS);
      steps.forEach((step, index) => this.#load(step, rows, index * FIELDS));
      return rows;
    });
  }

  get done() {
    return this.#stage === this.stages.length;
  }

  get output() {
    return this.memory.subarray(this.starts[Area.Output]).subarray(0, this.outputLength);
  }

  fail(reason) {
    throw new Error(`Rank ${this.problem.rank} ${reason}`);
  }

  #address(place, count) {
    if (!place) return NOWHERE;
    const { area, offset } = place;
    const fits = area === Area.Lane ? offset < this.lanes : offset + count <= this.lengths[area];
    if (!fits || offset < 0) this.fail(`goes out of bounds in ${Area[area]}`);
    return area === Area.Lane
      ? this.laneStart + offset * WINDOW * this.sliceLength
      : this.starts[area] + offset;
  }

  #load(step, rows, row) {
    const { from, source, operand, target, to, count, completes, lends, parks } = step;
    const { rank, topology } = this.problem;
    if (from === rank || to === rank) this.fail('talks to itself');
    if ((from === NOBODY) === (source === undefined)) this.fail('needs exactly one of `from` and `source`');
    if (to === NOBODY && (!target || parks || lends)) this.fail('has a result that goes nowhere');
    if (target?.area === Area.Input) this.fail('writes to its input');
    const home = target ?? (operand || completes ? undefined : source);
    if (lends && (!home || home.area === Area.Lane)) this.fail('lends what it does not keep');
    const isPartial = (operand || source?.area === Area.Lane) && !completes;
    if (this.ordered && isPartial && (to !== NOBODY || target.area !== Area.Lane)) {
      this.fail('lets a partial result out of its lane');
    }

    const lent = lends && this.lends;
    rows[row + FROM] = from;
    rows[row + SOURCE] = this.#address(source, count);
    rows[row + OPERAND] = this.#address(operand, count);
    rows[row + TARGET] = parks && !lent ? NOWHERE : this.#address(target, count);
    rows[row + TO] = to;
    rows[row + COUNT] = count;
    rows[row + COMPLETES] = completes;
    rows[row + LENT] = lent;
    if (to === NOBODY) return;
    this.cost.messages++;
    this.cost.sent += count;
    if (topology.hostOf[to] !== topology.hostOf[rank]) this.cost.sentOffHost += count;
  }

  /** Where the current slice of a place begins. */
  #locate(address, length) {
    if (address === NOWHERE || length === 0) return address;
    return address + (address >= this.laneStart ? this.#slice % WINDOW : this.#slice) * this.sliceLength;
  }

  /** Moves one slice, or sets `waitsFor`. Calls `notify(peer, rank)` for each link that it changed. */
  advance(ranks, notify) {
    const { memory, cost } = this;
    const { rank } = this.problem;
    const rows = this.stages[this.#stage];
    const row = this.#row;
    const from = rows[row + FROM];
    const to = rows[row + TO];
    const count = rows[row + COUNT];

    const incoming = from === NOBODY ? undefined : this.inbox[from];
    if (from !== NOBODY && !incoming) return void (this.waitsFor = from);
    let newest = to === NOBODY ? undefined : ranks[to].inbox[rank];
    let queued = newest ? 1 : 0;
    for (; newest?.next; newest = newest.next) queued++;
    if (queued === LINK_CAPACITY) return void (this.waitsFor = to);

    const length = Math.min(this.sliceLength, count - this.#slice * this.sliceLength);
    if (incoming) {
      if (incoming.count !== count || incoming.slice !== this.#slice) {
        this.fail(`and rank ${from} disagree on a slice: ${this.#slice} of ${count} elements was expected`);
      }
      this.inbox[from] = incoming.next;
      cost.hops = Math.max(cost.hops, incoming.hops);
      notify(from, rank);
    }

    const values = incoming ? incoming.values : memory;
    const source = incoming ? incoming.start : this.#locate(rows[row + SOURCE], length);
    const operand = this.#locate(rows[row + OPERAND], length);
    const target = this.#locate(rows[row + TARGET], length);
    const slot = to === NOBODY || rows[row + LENT] ? undefined : new Array(length);
    for (let index = 0; index < length; index++) {
      let value = values[source + index];
      if (operand !== NOWHERE) value = combine(value, memory[operand + index]);
      value = complete(value, rows[row + COMPLETES]);
      if (target !== NOWHERE) memory[target + index] = value;
      if (slot) slot[index] = value;
    }

    if (to !== NOBODY) {
      // A lent slice is only a reference: the receiver sees what is there when it gets to it.
      const start = slot ? 0 : target === NOWHERE ? source : target;
      const hops = cost.hops + 1;
      const outgoing = { values: slot ?? memory, start, count, slice: this.#slice, hops, next: undefined };
      if (newest) newest.next = outgoing;
      else ranks[to].inbox[rank] = outgoing;
      notify(to, rank);
    }
    this.#moveOn(rows, count);
  }

  #moveOn(rows, count) {
    const stepHasMore = ++this.#slice * this.sliceLength < count;
    if (stepHasMore && this.#slice % WINDOW !== 0) return;
    this.#stageHasMore ||= stepHasMore;
    do {
      this.#row += FIELDS;
      if (this.#row === rows.length) {
        this.#row = 0;
        this.#round = this.#stageHasMore ? this.#round + 1 : 0;
        if (!this.#stageHasMore) this.#stage++;
        this.#stageHasMore = false;
        this.memory.fill(GARBAGE, this.laneStart);
      }
      this.#slice = this.#round * WINDOW;
    } while (this.#round > 0 && this.#slice * this.sliceLength >= rows[this.#row + COUNT]);
  }
}
