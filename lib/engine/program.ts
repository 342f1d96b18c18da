import { Area, COLLECTIVES, NOBODY, type Place, type Plan, type Step, WINDOW } from '../algorithms/plan.js';
import { ALGORITHM_NAMES, ALGORITHMS, selectAlgorithm } from '../algorithms/select.js';
import { ELEMENT_BYTES, isHalf, kernelOf, Op, Wide } from '../data-types.js';
import { Channel, type GroupSpec } from '../group-spec.js';
import { digestCounts, Kind, packShape, Shape } from '../signature.js';
import { sum } from '../sum.js';
import type { Stamp } from '../transports/link.js';
import { findRow } from '../tuning.js';
import type { Call } from './call.js';
import type { Group } from './group.js';
import { LandingCursor, landsEarly } from './landings.js';
import type { Route } from './route.js';
import type { Stages } from './slice-order.js';
import { Turn } from './task.js';

export const enum Absent {
  /** Follows the real ones, and its address is 0. */
  Area = 4,
  Kernel = -1,
}

/** A step in bytes, bound to its routes and kernel. A place's address is its area's + offset + scale * position. */
export class Instruction {
  readonly from: Route | undefined;
  readonly to: Route | undefined;
  readonly bytes: number;
  readonly elementShift: number;
  readonly sourceArea: number;
  readonly sourceOffset: number;
  readonly sourceScale: number;
  readonly operandArea: number;
  readonly operandOffset: number;
  readonly operandScale: number;
  readonly targetArea: number;
  readonly targetOffset: number;
  readonly targetScale: number;
  /** Absent for a plain copy. */
  readonly kernel: number;
  readonly divisor: number;
  readonly lends: boolean;
  readonly parks: boolean;
  /** The target is written past the cache. */
  readonly streams: boolean;
  /** How often to look for a slice before the driver is left to wait. */
  peeks = 1;

  constructor(step: Step, call: Call, group: Group, laneBytes: number, streaming: boolean) {
    const elementBytes = ELEMENT_BYTES[call.type];
    const isWide = (place: Place | undefined): boolean => place?.area === Area.Lane && isHalf(call.type);
    const locate = (place: Place | undefined): [area: number, offset: number, scale: number] =>
      place
        ? [
            place.area,
            place.offset * (place.area === Area.Lane ? laneBytes : elementBytes),
            isWide(place) ? 2 : 1,
          ]
        : [Absent.Area, 0, 0];
    const routeTo = (peer: number): Route | undefined =>
      peer === NOBODY ? undefined : group.routeTo(peer, Channel.Collectives);

    this.from = routeTo(step.from);
    this.to = routeTo(step.to);
    this.elementShift = Math.log2(elementBytes) | 0;
    this.bytes = step.count * elementBytes;
    [this.sourceArea, this.sourceOffset, this.sourceScale] = locate(step.source);
    [this.operandArea, this.operandOffset, this.operandScale] = locate(step.operand);
    [this.targetArea, this.targetOffset, this.targetScale] = locate(step.target);
    this.divisor = call.op === Op.Avg ? step.completes : 0;
    const wide =
      (isWide(step.source) ? Wide.Source : 0) |
      (isWide(step.operand) ? Wide.Operand : 0) |
      (isWide(step.target) ? Wide.Result : 0);
    this.kernel = step.operand || this.divisor || wide ? kernelOf(call.type, call.op, wide) : Absent.Kernel;
    this.lends = step.lends;
    this.parks = step.parks;
    this.streams = streaming && step.target?.area === Area.Output && !step.parks && wide === 0;
  }
}

function reduces(kind: Kind): boolean {
  return (
    kind === Kind.Allreduce ||
    (kind >= Kind.Reduce && kind <= Kind.ExclusiveScan) ||
    kind === Kind.ReduceScatter
  );
}

/** About a last-level cache. */
const CACHE_BYTES = 32 * 2 ** 20;

/** Whether the output is only written, and would leave the cache before anyone could read it there. */
function outgrowsCache(call: Call, bytes: number, { stages }: Plan): boolean {
  if (call.input === call.output) return call.kind === Kind.Broadcast && bytes > CACHE_BYTES;
  const readsOutput = (step: Step): boolean =>
    step.source?.area === Area.Output || step.operand?.area === Area.Output;
  return 2 * bytes > CACHE_BYTES && !stages.some((steps) => steps.some(readsOutput));
}

/** About as long as a switch between processes. */
const PARTNER_PEEKS = 300;

/**
 * With two ranks to a core, partners that swap data across cores fall into running at the same time, if each waits
 * a moment for the other. That saves every second switch. For any other step, or with more ranks, it only wastes time.
 */
function waitForPartners(steps: readonly Instruction[], { cards, rank, ranksPerCore }: GroupSpec): void {
  if (ranksPerCore !== 2) return;
  steps.forEach((step, index) => {
    const { from } = step;
    if (from === undefined || cards[from.peer].firstCore === cards[rank].firstCore) return;
    const fansOut = index > 1 && steps[index - 1].from === undefined && steps[index - 2].from === undefined;
    if (steps[index - 1]?.to === from && !fansOut) step.peeks = PARTNER_PEEKS;
  });
}

/** A call's plan, ready to run, and the stamp of its slices. */
export class Program implements Stamp {
  /** Set each time it runs. */
  call = 0;
  digest = 0;
  readonly shape: number;
  readonly count: number;
  readonly root: number;
  readonly countsDigest: number;

  readonly inPlace: boolean;
  readonly sliceBytes: number;
  readonly stages: Stages;
  readonly laneScale: number;
  readonly lanesBytes: number;
  readonly scratchBytes: number;
  /** It fits in one turn, and has nothing to prepare. */
  readonly short: boolean;
  /** Its routes that had no link when it last looked. */
  unlinked: Route[];
  /** For links that can have slices written straight into the output. */
  readonly landings: readonly LandingCursor[] | undefined;

  /** Throws ERR_CONFIG if the algorithm that the settings force cannot serve the call. */
  constructor(call: Call, group: Group) {
    const { spec, topology } = group;
    const { kind, count, counts, sendCounts, root } = call;
    const collective = COLLECTIVES[kind as number];
    const bytes = kind >= Kind.Allgather && !counts ? call.bytes * topology.size : call.bytes;
    // Tuning measures equal chunks only.
    const tuned = counts ? undefined : findRow(spec.tuned, collective, bytes);
    const situation = {
      bytes,
      topology,
      sharedMemory: group.sharedMemory,
      crowded: group.crowded,
      ordered: reduces(kind) && (spec.settings.reproducible || isHalf(call.type)),
      uneven: counts !== undefined,
      forced: spec.settings.algorithm,
    };
    const algorithm = selectAlgorithm(collective, situation, tuned && { [collective]: [tuned] });
    this.inPlace = call.input === call.output;
    const problem = { rank: spec.rank, topology, count, counts, sendCounts, root, inPlace: this.inPlace };
    const plan = ALGORITHMS[collective][algorithm]!(problem);

    this.shape =
      packShape(kind, call.type, call.op, count) | (ALGORITHM_NAMES.indexOf(algorithm) << Shape.Algorithm);
    this.count = count | 0;
    this.root = root;
    // An alltoall's counts differ from rank to rank. There, each pair checks the length of its own slices.
    this.countsDigest = counts ? digestCounts(sendCounts ? [] : counts) : 0;

    this.sliceBytes = tuned?.algorithm === algorithm ? tuned.sliceBytes : spec.slotBytes;
    this.laneScale = isHalf(call.type) ? 2 : 1;
    const laneBytes = WINDOW * this.sliceBytes * this.laneScale;
    this.lanesBytes = plan.lanes * laneBytes;
    this.scratchBytes = plan.scratchCount * ELEMENT_BYTES[call.type];
    const streaming = outgrowsCache(call, bytes, plan);
    this.stages = plan.stages
      .filter((steps) => steps.length > 0)
      .map((steps) => steps.map((step) => new Instruction(step, call, group, laneBytes, streaming)));
    const steps = this.stages.flat();
    const routes = steps.flatMap(({ from, to }) => [from, to]);
    this.unlinked = [...new Set(routes)].filter((route) => route !== undefined);
    const early =
      typeof spec.cards[spec.rank].verbs === 'object' &&
      !group.sharedMemory &&
      landsEarly(collective, this.inPlace);
    this.landings = early ? LandingCursor.forStages(this.stages, this.sliceBytes) : undefined;
    this.short =
      this.lanesBytes + this.scratchBytes === 0 &&
      !this.landings?.length &&
      sum(steps.map((step) => step.bytes)) <= Turn.Bytes &&
      sum(steps.map((step) => Math.ceil(step.bytes / this.sliceBytes) || 1)) <= Turn.Slices;
    if (group.sharedMemory) waitForPartners(steps, spec);
  }
}

/** Bounds the cache by steps, since a plan's length grows with the number of ranks. */
const MAX_CACHED_STEPS = 50_000;
const STEPS_PER_PROGRAM = 20;

/** Programs of one communicator, by their calls' arguments. */
export class ProgramCache {
  private readonly programs = new Map<number, Program>();
  /** Spares a run of like calls the map. */
  private last: Program | undefined = undefined;
  private steps = 0;

  constructor(private readonly group: Group) {}

  programFor(call: Call): Program {
    // Comparing counts would cost as much as planning.
    if (call.counts !== undefined) return new Program(call, this.group);
    const shape = packShape(call.kind, call.type, call.op, call.count);
    if (this.last !== undefined && serves(this.last, call, shape)) return this.last;
    const place = call.input === call.output ? 1 : 0;
    const key = Math.imul(call.count | 0, 0x9e3779b1) ^ Math.imul(2 * call.root + place, 0x85ebca6b) ^ shape;
    const cached = this.programs.get(key);
    return (this.last = cached !== undefined && serves(cached, call, shape) ? cached : this.add(key, call));
  }

  clear(): void {
    this.programs.clear();
    this.last = undefined;
    this.steps = 0;
  }

  private add(key: number, call: Call): Program {
    const program = new Program(call, this.group);
    this.steps += program.stages.reduce((steps, stage) => steps + stage.length, STEPS_PER_PROGRAM);
    if (this.steps > MAX_CACHED_STEPS) this.clear();
    this.programs.set(key, program);
    return program;
  }
}

function serves(program: Program, call: Call, shape: number): boolean {
  return (
    (program.shape & ~(Shape.Field << Shape.Algorithm)) === shape &&
    program.count === (call.count | 0) &&
    program.root === call.root &&
    program.inPlace === (call.input === call.output)
  );
}
