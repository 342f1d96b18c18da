import { NOBODY, type Plan, type Problem } from './plan.js';
import { recursiveDoubling } from './recursive-doubling-allreduce.js';
import { lane, output, planOf, send } from './steps.js';
import { binomialTree, broadcastDown, reduceUp } from './trees.js';

/**
 * Each host reduces to its first rank along a binomial tree, those ranks run recursive doubling, and the
 * result goes back down. Cost, for h hosts of l ranks: log h network steps and 2 ceil(log l) local ones.
 */
export function hierarchicalTreeAllreduce(problem: Problem): Plan {
  const { rank, topology, count } = problem;
  const { hosts, hostOf } = topology;
  const node = binomialTree(hosts[hostOf[rank]], rank);
  if (node.parent !== NOBODY) return planOf([...reduceUp(node, problem), ...broadcastDown(node, problem)]);

  const leaders = hosts.map(([first]) => first);
  const reduction =
    leaders.length === 1
      ? reduceUp(node, problem)
      : [...reduceUp(node, problem, { target: lane() }), ...recursiveDoubling(leaders, lane(), problem)];
  return planOf([...reduction, ...node.children.map((child) => send(output(), child, count))]);
}
