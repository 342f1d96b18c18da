import { Area, type Plan, type Problem, type Step } from './plan.js';
import { input, lane, output, planOf, receive, receiveReduceCopy, send, step } from './steps.js';
import { doublings } from './topology.js';

/**
 * Each step doubles the run of ranks that a partial result covers. An exclusive scan first shifts the
 * inputs up by one rank. Cost: ceil(log p) steps, n ceil(log p) sent. Hillis and Steele, 1986.
 */
export function recursiveDoublingScan(problem: Problem, exclusive: boolean): Plan {
  const { rank, topology, count, inPlace } = problem;
  const first = exclusive ? 1 : 0;
  const steps: Step[] = [];
  let partial = input();
  const passOn = (to: number): void => {
    if (to < topology.size) steps.push(send(partial, to, count, { lends: !inPlace || rank === 0 }));
  };

  if (exclusive) {
    passOn(rank + 1);
    if (rank === 0) return planOf(steps);
    partial = lane();
    steps.push(receive(rank - 1, partial, count));
  }
  for (const distance of doublings(topology.size - first)) {
    passOn(rank + distance);
    if (rank - distance < first) continue;
    steps.push(receiveReduceCopy(rank - distance, partial, lane(), count));
    partial = lane();
  }
  if (partial.area === Area.Lane || !inPlace) {
    const ranks = rank + 1 - first;
    steps.push(step(count, { source: partial, target: output(), completes: ranks }));
  }
  return planOf(steps);
}
