import { guestSteps, seatOf } from './hypercube.js';
import { NOBODY, type Place, type Plan, type Problem, type Step } from './plan.js';
import { input, output, planOf, send, step } from './steps.js';

/** Leaves in each member's output the reduction of what they all have at `own`. Needs two members or more. */
export function recursiveDoubling(members: readonly number[], own: Place, problem: Problem): Step[] {
  const { rank, topology, count, inPlace } = problem;
  const seat = seatOf(members, rank);
  if ('guestOf' in seat) return guestSteps(seat.guestOf, own, count);

  const { guest, partners } = seat;
  const senders = guest === NOBODY ? partners : [guest, ...partners];
  // A partner's value may arrive before it has read ours, so what that overwrites cannot be lent.
  const steps = senders.map((from, index) => {
    const operand = index === 0 ? own : output();
    return index < senders.length - 1
      ? step(count, { from, operand, target: output(), to: senders[index + 1], lends: false })
      : step(count, { from, operand, target: output(), to: guest, completes: topology.size });
  });
  return guest === NOBODY ? [send(own, partners[0], count, { lends: !inPlace }), ...steps] : steps;
}

/**
 * Partners ever further apart swap and reduce whole arrays.
 * Cost: log p steps, n log p sent; two more steps unless p is a power of two.
 * Thakur, Rabenseifner and Gropp, 2005.
 */
export function recursiveDoublingAllreduce(problem: Problem): Plan {
  return planOf(recursiveDoubling(problem.topology.ring, input(), problem));
}
