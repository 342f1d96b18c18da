import type { Algorithm } from './plan.js';
import { planOf } from './steps.js';
import { startingAt } from './topology.js';
import { binomialTree, broadcastDown, chain, star, type Tree } from './trees.js';

function broadcastAlong(tree: Tree): Algorithm {
  return (problem) => {
    const members = startingAt(problem.topology.ring, problem.root);
    return planOf(broadcastDown(tree(members, problem.rank), problem));
  };
}

/** Slices follow each other round the ring. Cost: p - 1 steps for the first slice, n sent. */
export const ringBroadcast = broadcastAlong(chain);

/** The ranks that have the data double at each step. Cost: ceil(log p) steps, n ceil(log p) sent by the root. */
export const binomialTreeBroadcast = broadcastAlong(binomialTree);

/** Everyone reads the root. Cost: p - 1 messages at once, n(p - 1) sent or lent by the root. */
export const directBroadcast = broadcastAlong(star);
