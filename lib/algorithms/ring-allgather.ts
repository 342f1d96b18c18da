import { Chunks } from './chunks.js';
import { NOBODY, type Plan, type Problem } from './plan.js';
import { copySend, input, planOf, receiveCopySend } from './steps.js';
import { firstRanks, ringNeighbour } from './topology.js';

/** The second half of the ring allreduce. Cost: p - 1 steps, n(p - 1)/p sent. */
export function ringAllgather(problem: Problem): Plan {
  const { rank, topology } = problem;
  const chunks = Chunks.of(problem);
  const previous = ringNeighbour(topology, rank, -1);
  const steps = firstRanks(topology.size).map((hop) => {
    const owner = ringNeighbour(topology, rank, -hop);
    const next = hop < topology.size - 1 ? ringNeighbour(topology, rank, 1) : NOBODY;
    return hop === 0
      ? copySend(input(), chunks.output(owner), next, chunks.count(owner))
      : receiveCopySend(previous, chunks.output(owner), next, chunks.count(owner));
  });
  return planOf(steps);
}
