import { Chunks } from './chunks.js';
import type { Plan, Problem } from './plan.js';
import { output, planOf, receiveReduceCopy, receiveReduceSend, send } from './steps.js';
import { firstRanks, ringNeighbour } from './topology.js';

/** The first half of the ring allreduce. Cost: p - 1 steps, n(p - 1)/p sent. */
export function ringReduceScatter(problem: Problem): Plan {
  const { rank, topology } = problem;
  const chunks = Chunks.of(problem);
  const [previous, next] = [-1, 1].map((distance) => ringNeighbour(topology, rank, distance));
  const steps = firstRanks(topology.size).map((hop) => {
    const owner = ringNeighbour(topology, rank, -1 - hop);
    const own = chunks.input(owner);
    const length = chunks.count(owner);
    if (hop === 0) return send(own, next, length);
    if (owner !== rank) return receiveReduceSend(previous, own, next, length);
    return receiveReduceCopy(previous, own, output(), length, topology.size);
  });
  return planOf(steps);
}
