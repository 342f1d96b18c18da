import type { Plan, Problem } from './plan.js';
import { copySend, input, lane, output, planOf, receive, send, step } from './steps.js';

/**
 * The running total passes from each rank to the next, slice after slice.
 * Cost: p - 1 steps for the first slice, n sent.
 */
export function ringScan({ rank, topology, count, inPlace }: Problem, exclusive: boolean): Plan {
  const from = rank - 1;
  const to = rank + 1;
  if (rank === 0) {
    return planOf([exclusive || inPlace ? send(input(), to, count) : copySend(input(), output(), to, count)]);
  }
  const completes = exclusive ? rank : rank + 1;
  if (to === topology.size) {
    return planOf([
      step(count, { from, operand: exclusive ? undefined : input(), target: output(), completes }),
    ]);
  }
  // The total goes on undivided, so an average is finished by a step of its own.
  const passOn = exclusive
    ? [receive(from, lane(), count), step(count, { source: input(), operand: lane(), to })]
    : [step(count, { from, operand: input(), target: lane(), to })];
  return planOf([...passOn, step(count, { source: lane(), target: output(), completes })]);
}
