/**
 * Whole arrays go straight to each rank that needs them, which folds them in rank order. One exchange, so
 * for small messages among few ranks. Cost: p - 1 messages at once, n(p - 1) received.
 */
import { fold } from './fold.js';
import type { Plan, Problem, Step } from './plan.js';
import { input, output, planOf, send } from './steps.js';
import { firstRanks, peersOf } from './topology.js';

/** Sends the input to `receivers`, then reduces the first `ranks` ranks' into the output. */
function exchange({ rank, count, inPlace }: Problem, receivers: readonly number[], ranks: number): Plan {
  const keepsInput = ranks === 0 || (ranks === 1 && rank === 0);
  const sends: Step[] = receivers.map((to) => send(input(), to, count, { lends: keepsInput || !inPlace }));
  if (keepsInput && inPlace) return planOf(sends);
  const destination = { target: output(), completes: ranks > 1 ? ranks : 0 };
  return planOf(sends.concat(fold(rank, firstRanks(ranks), input(), count, destination)));
}

export function flatAllreduce(problem: Problem): Plan {
  const { size } = problem.topology;
  return exchange(problem, peersOf(problem.rank, size), size);
}

export function flatReduce(problem: Problem): Plan {
  const { rank, root, topology } = problem;
  return rank === root ? exchange(problem, [], topology.size) : exchange(problem, [root], 0);
}

export function flatScan(problem: Problem, exclusive: boolean): Plan {
  const { rank, topology } = problem;
  return exchange(problem, firstRanks(topology.size).slice(rank + 1), exclusive ? rank : rank + 1);
}
