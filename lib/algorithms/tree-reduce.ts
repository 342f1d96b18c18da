import type { Algorithm } from './plan.js';
import { planOf } from './steps.js';
import { startingAt } from './topology.js';
import { binomialTree, chain, reduceUp, type Tree } from './trees.js';

function reduceAlong(tree: Tree): Algorithm {
  return (problem) =>
    planOf(reduceUp(tree(startingAt(problem.topology.ring, problem.root), problem.rank), problem));
}

/** The ring broadcast, backwards. Cost: p - 1 steps for the first slice, n sent. */
export const ringReduce = reduceAlong(chain);

/** The binomial broadcast, backwards. Cost: ceil(log p) steps, n ceil(log p) received by the root. */
export const binomialTreeReduce = reduceAlong(binomialTree);
