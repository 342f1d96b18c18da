import { fold, type Destination } from './fold.js';
import { NOBODY, type Problem, type Step } from './plan.js';
import { input, output, send, step } from './steps.js';
import { doublings } from './topology.js';

/** One rank's neighbours in a tree. Children come in the order in which a broadcast serves them. */
export interface TreeNode {
  readonly parent: number;
  readonly children: readonly number[];
}

/** A tree over `members`, whose root is the first. */
export type Tree = (members: readonly number[], rank: number) => TreeNode;

/** How many members, from this position on, make up its binomial subtree. */
export function subtreeSize(position: number, size: number): number {
  return position === 0 ? size : Math.min(position & -position, size - position);
}

export const binomialTree: Tree = (members, rank) => {
  const position = members.indexOf(rank);
  const distances = doublings(subtreeSize(position, members.length)).reverse();
  return {
    parent: position === 0 ? NOBODY : members[position & (position - 1)],
    children: distances.map((distance) => members[position + distance]),
  };
};

export const chain: Tree = (members, rank) => {
  const position = members.indexOf(rank);
  return {
    parent: position === 0 ? NOBODY : members[position - 1],
    children: members.slice(position + 1, position + 2),
  };
};

export const star: Tree = (members, rank) =>
  rank === members[0] ? { parent: NOBODY, children: members.slice(1) } : { parent: members[0], children: [] };

/** Passes the root's input down to every rank's output. */
export function broadcastDown({ parent, children }: TreeNode, { count, inPlace }: Problem): Step[] {
  const first =
    parent === NOBODY
      ? step(count, { source: input(), target: inPlace ? undefined : output(), to: children.at(0) })
      : step(count, { from: parent, target: output(), to: children.at(0) });
  return [first, ...children.slice(1).map((child) => send(output(), child, count))];
}

/** Folds every rank's input on the way up. The smallest subtree is ready first. */
export function reduceUp(
  { parent, children }: TreeNode,
  { rank, count, topology }: Problem,
  atRoot: Destination = { target: output(), completes: topology.size },
): Step[] {
  const destination = parent === NOBODY ? atRoot : { to: parent };
  return fold(rank, [rank, ...children.toReversed()], input(), count, destination);
}
