import type { Plan, Problem } from './plan.js';
import { input, output, planOf, receive, send } from './steps.js';
import { doublings, ringNeighbour } from './topology.js';

/**
 * After step s a rank has heard, at first or second hand, from the 2^s ranks before it.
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
