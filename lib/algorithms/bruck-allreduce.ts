import { bruckStages } from './bruck-allgather.js';
import type { Plan, Problem } from './plan.js';
import { lane, output, planOf, scratch, step } from './steps.js';
import { firstRanks } from './topology.js';

/**
 * Every rank gathers all the raw arrays and folds them in rank order: the ordered reduction that needs
 * few links. Cost: ceil(log p) steps, n(p - 1) sent, np of scratch.
 */
export function bruckAllreduce(problem: Problem): Plan {
  const { count, topology } = problem;
  const { size } = topology;
  const partial = lane();
  const folds = firstRanks(size - 1).map((folded) => {
    const source = scratch((folded + 1) * count);
    const operand = folded === 0 ? scratch() : partial;
    return folded < size - 2
      ? step(count, { source, operand, target: partial })
      : step(count, { source, operand, target: output(), completes: size });
  });
  return planOf(...bruckStages(problem, scratch), folds);
}
