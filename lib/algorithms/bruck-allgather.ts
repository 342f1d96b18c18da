import { Chunks } from './chunks.js';
import type { Place, Plan, Problem, Step } from './plan.js';
import { copySend, input, output, planOf, receive, send } from './steps.js';
import { doublings, wrap } from './topology.js';

/** Gathers every rank's input at `all`. Chunks land where they belong, so nothing is rotated afterwards. */
export function bruckStages(problem: Problem, all: (offset: number) => Place): Step[][] {
  const { rank, topology } = problem;
  const { size } = topology;
  const chunks = Chunks.of(problem);
  return doublings(size).map((distance) => {
    const to = wrap(rank - distance, size);
    const from = wrap(rank + distance, size);
    const length = Math.min(distance, size - distance);
    const sends = chunks
      .runs(rank, length)
      .map(({ offset, count }) =>
        distance === 1 ? copySend(input(), all(offset), to, count) : send(all(offset), to, count),
      );
    return sends.concat(
      chunks.runs(from, length).map(({ offset, count }) => receive(from, all(offset), count)),
    );
  });
}

/**
 * Each step doubles the run of chunks that a rank holds, for any p.
 * Cost: ceil(log p) steps, n(p - 1)/p sent. Bruck, Ho, Kipnis, Upfal and Weathersby, 1997.
 */
export function bruckAllgather(problem: Problem): Plan {
  return planOf(...bruckStages(problem, output));
}
