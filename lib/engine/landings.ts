import { Area, type Collective, WINDOW } from '../algorithms/plan.js';
import type { Landings } from '../transports/link.js';
import { Absent, type Instruction } from './program.js';
import type { Route } from './route.js';

/**
 * Whether a slice that is received straight into the output may be put there as soon as it is sent, ahead of
 * this rank's earlier steps. In an allreduce such a slice is a result, so it was made after this rank was done
 * with those elements. The others write each element of the output once, before anything reads it.
 */
export function landsEarly(collective: Collective, inPlace: boolean): boolean {
  if (collective === 'alltoall') return !inPlace;
  return ['allreduce', 'broadcast', 'allgather', 'gather', 'scatter'].includes(collective);
}

function lands(step: Instruction): boolean {
  return step.kernel === Absent.Kernel && step.targetArea === Area.Output;
}

/** Walks the slices that a program receives on one route, in the pipeline's order and ahead of it. */
export class LandingCursor implements Landings {
  address = 0;
  bytes = 0;
  private output = 0;
  private stage = 0;
  private step = 0;
  private roundStart = 0;
  private position = 0;

  /** One for each route that brings anything straight into the output. */
  static forStages(stages: readonly (readonly Instruction[])[], sliceBytes: number): LandingCursor[] {
    const byRoute = new Map<Route, Instruction[][]>();
    for (const steps of stages) {
      const ofStage = new Map<Route, Instruction[]>();
      for (const step of steps) if (step.from) append(ofStage, step.from, step);
      for (const [route, received] of ofStage) append(byRoute, route, received);
    }
    return [...byRoute]
      .filter(([, received]) => received.flat().some(lands))
      .map(([route, received]) => new LandingCursor(route, received, sliceBytes));
  }

  private constructor(
    private readonly route: Route,
    private readonly stages: readonly (readonly Instruction[])[],
    private readonly sliceBytes: number,
  ) {}

  /** Offers the route's link the landings of a call that is about to start. */
  offer(output: number): void {
    this.output = output;
    this.stage = this.step = this.roundStart = this.position = 0;
    this.route.link!.expect?.(this);
  }

  next(): boolean {
    while (this.stage < this.stages.length) {
      const steps = this.stages[this.stage];
      const step = steps[this.step];
      const roundEnd = this.roundStart + WINDOW * this.sliceBytes;
      // An empty step has one slice.
      if (this.position < Math.min(roundEnd, Math.max(step.bytes, 1))) {
        this.address = lands(step) ? this.output + step.targetOffset + this.position : 0;
        this.bytes = Math.min(this.sliceBytes, step.bytes - this.position);
        this.position += this.sliceBytes;
        return true;
      }
      if (++this.step === steps.length) this.nextRound(steps, roundEnd);
      this.position = this.roundStart;
    }
    return false;
  }

  private nextRound(steps: readonly Instruction[], roundEnd: number): void {
    let longest = 0;
    for (const { bytes } of steps) longest = Math.max(longest, bytes);
    this.step = 0;
    this.roundStart = longest > roundEnd ? roundEnd : 0;
    if (this.roundStart === 0) this.stage++;
  }
}

function append<Key, Value>(lists: Map<Key, Value[]>, key: Key, value: Value): void {
  const list = lists.get(key);
  if (list) list.push(value);
  else lists.set(key, [value]);
}
