import { Chunks } from './chunks.js';
import type { Plan, Problem } from './plan.js';
import { copy, input, output, planOf, receiveReduceCopy, scratch, send } from './steps.js';
import { doublings, wrap } from './topology.js';

/**
 * Bruck's allgather run backwards: each step halves the run of chunks that a rank still reduces, for any p.
 * Cost: ceil(log p) steps, n(p - 1)/p sent, n of scratch.
 */
export function bruckReduceScatter(problem: Problem): Plan {
  const { rank, topology } = problem;
  const { size } = topology;
  const chunks = Chunks.of(problem);
  const stages = doublings(size).map((distance) => {
    const to = wrap(rank + distance, size);
    const from = wrap(rank - distance, size);
    const length = Math.min(distance, size - distance);
    const sends = chunks.runs(to, length).map(({ offset, count }) => send(scratch(offset), to, count));
    const receives = chunks
      .runs(rank, length)
      .map(({ offset, count }) =>
        distance === 1
          ? receiveReduceCopy(from, scratch(offset), output(), count, size)
          : receiveReduceCopy(from, scratch(offset), scratch(offset), count),
      );
    return sends.concat(receives);
  });
  return planOf([copy(input(), scratch(), chunks.total)], ...stages.reverse());
}
