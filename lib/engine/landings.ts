import { Area, type Collective } from '../algorithms/plan.js';
import type { Landings } from '../transports/link.js';
import { Absent, type Instruction } from './program.js';
import type { Route } from './route.js';
import { SliceOrder, type Stages } from './slice-order.js';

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
  private readonly order = new SliceOrder();

  /** One for each route that brings anything straight into the output. */
  static forStages(stages: Stages, sliceBytes: number): LandingCursor[] {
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
    private readonly stages: Stages,
    private readonly sliceBytes: number,
  ) {}

  /** Offers the route's link the landings of a call that is about to start. */
  offer(output: number): void {
    this.output = output;
    this.order.start(this.stages, this.sliceBytes);
    this.route.link!.expect?.(this);
  }

  next(): boolean {
    const { step, position } = this.order;
    if (step === undefined) return false;
    this.address = lands(step) ? this.output + step.targetOffset + position : 0;
    this.bytes = Math.min(this.sliceBytes, step.bytes - position);
    this.order.next();
    return true;
  }
}

function append<Key, Value>(lists: Map<Key, Value[]>, key: Key, value: Value): void {
  const list = lists.get(key);
  if (list) list.push(value);
  else lists.set(key, [value]);
}
