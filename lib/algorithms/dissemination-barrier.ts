import type { Plan, Problem } from './plan.js';
import { input, output, planOf, receive, send } from './steps.js';
import { doublings, ringNeighbour } from './topology.js';

/**
 * After s steps a rank has heard, directly or not, from the 2^s - 1 ranks before it.
 * Cost: ceil(log p) steps. Hensgen, Finkel and Manber, 1988.
 */
export function disseminationBarrier({ rank, topology }: Problem): Plan {
  return planOf(
    doublings(topology.size).flatMap((distance) => [
      send(input(), ringNeighbour(topology, rank, distance), 0, { lends: false }),
      receive(ringNeighbour(topology, rank, -distance), output(), 0),
    ]),
  );
}
