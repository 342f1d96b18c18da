/**
 * Gather and scatter, with each subtree's chunks travelling together. Inner ranks hold them in scratch.
 * Cost: ceil(log p) steps, n(p - 1)/p moved at the root. Thakur, Rabenseifner and Gropp, 2005.
 */
import { Chunks } from './chunks.js';
import { NOBODY, type Place, type Plan, type Problem, type Step } from './plan.js';
import { copy, input, output, planOf, receive, scratch, send } from './steps.js';
import { firstRanks, startingAt, wrap } from './topology.js';
import { binomialTree, subtreeSize } from './trees.js';

type Move = (peer: number, place: Place, count: number) => Step;
const sendTo: Move = (peer, place, count) => send(place, peer, count);

interface Subtree {
  /** Where this rank's own chunk lies among its subtree's. A leaf has no such place. */
  readonly own: Place | undefined;
  readonly count: number;
  readonly withParent: (move: Move) => Step[];
  /** A stage for each child, largest subtree first. */
  readonly withChildren: (move: Move) => Step[][];
}

/** `whole` is the root's array, and `single` a leaf's. */
function subtreeOf(problem: Problem, whole: (offset: number) => Place, single: Place): Subtree {
  const { rank, root, topology } = problem;
  const { size } = topology;
  const chunks = Chunks.of(problem);
  const { parent, children } = binomialTree(startingAt(firstRanks(size), root), rank);
  const placeOf = (chunk: number): Place => {
    if (rank === root) return whole(chunks.offset(chunk));
    if (children.length === 0) return single;
    return scratch(chunks.offset(chunk) - chunks.offset(rank) + (chunk < rank ? chunks.total : 0));
  };
  const moveSubtree = (top: number, peer: number, move: Move): Step[] =>
    chunks
      .runs(top, subtreeSize(wrap(top - root, size), size))
      .map(({ first, count }) => move(peer, placeOf(first), count));
  return {
    own: children.length > 0 ? placeOf(rank) : undefined,
    count: chunks.count(rank),
    withParent: (move) => (parent === NOBODY ? [] : moveSubtree(rank, parent, move)),
    withChildren: (move) => children.map((child) => moveSubtree(child, child, move)),
  };
}

export function binomialTreeGather(problem: Problem): Plan {
  const { own, count, withParent, withChildren } = subtreeOf(problem, output, input());
  return planOf(
    own ? [copy(input(), own, count)] : [],
    ...withChildren(receive).reverse(),
    withParent(sendTo),
  );
}

export function binomialTreeScatter(problem: Problem): Plan {
  const { own, count, withParent, withChildren } = subtreeOf(problem, input, output());
  return planOf(withParent(receive), ...withChildren(sendTo), own ? [copy(own, output(), count)] : []);
}
