import { Chunks } from './chunks.js';
import type { Plan, Problem } from './plan.js';
import { planOf, receive, receiveCopySend, receiveReduceCopySend, receiveReduceSend, send } from './steps.js';
import { ringNeighbour, wrap } from './topology.js';

/**
 * Each chunk goes round the ring once to be reduced, and once more to be shared.
 * Cost: 2(p - 1) steps, 2n(p - 1)/p sent. Patarasuk and Yuan, 2009.
 */
export function ringAllreduce({ rank, topology, count }: Problem): Plan {
  const { size } = topology;
  const previous = ringNeighbour(topology, rank, -1);
  const next = ringNeighbour(topology, rank, 1);
  const chunks = Chunks.split(count, size);
  const lastHop = 2 * (size - 1);

  const steps = Array.from({ length: lastHop + 1 }, (_, hop) => {
    const chunk = wrap(topology.ringPosition[rank] - 1 - hop, size);
    const own = chunks.input(chunk);
    const result = chunks.output(chunk);
    const length = chunks.count(chunk);
    if (hop === 0) return send(own, next, length);
    if (hop < size - 1) return receiveReduceSend(previous, own, next, length, result);
    if (hop === size - 1) return receiveReduceCopySend(previous, own, result, next, length, size);
    if (hop < lastHop) return receiveCopySend(previous, result, next, length);
    return receive(previous, result, length);
  });
  return planOf(steps);
}
