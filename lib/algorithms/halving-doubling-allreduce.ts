import { guestSteps, seatOf } from './hypercube.js';
import { NOBODY, type Plan, type Problem, type Step } from './plan.js';
import { input, output, planOf, receive, receiveReduceCopy, receiveReduceCopySend, send } from './steps.js';

/**
 * Partners split what they hold and reduce a half each, until every rank has finished one chunk; then they
 * retrace their steps with the results. The largest halves go to the nearest partners.
 * Cost: 2 log p steps, 2n(p - 1)/p sent; two more steps and n more unless p is a power of two.
 * Rabenseifner, 2004.
 */
export function halvingDoublingAllreduce({ rank, topology, count }: Problem): Plan {
  const seat = seatOf(topology.ring, rank);
  if ('guestOf' in seat) return planOf(...guestSteps(seat.guestOf, input(), count).map((only) => [only]));
  const { guest, corner, partners } = seat;

  // Each halving shifts the slices, so each is a stage of its own.
  const halve = (dimension: number, held: typeof input, offset: number, length: number): Step[][] => {
    const partner = partners[dimension];
    const lower = { offset, count: Math.floor(length / 2) };
    const upper = { offset: offset + lower.count, count: length - lower.count };
    const [kept, given] = (corner >> dimension) & 1 ? [upper, lower] : [lower, upper];
    const own = held(kept.offset);
    const result = output(kept.offset);
    const give = send(held(given.offset), partner, given.count);
    const takeBack = receive(partner, output(given.offset), given.count);
    if (dimension === partners.length - 1) {
      return [
        [give, receiveReduceCopySend(partner, own, result, partner, kept.count, topology.size), takeBack],
      ];
    }
    return [
      [give, receiveReduceCopy(partner, own, result, kept.count)],
      ...halve(dimension + 1, output, kept.offset, kept.count),
      [send(result, partner, kept.count), takeBack],
    ];
  };

  if (guest === NOBODY) return planOf(...halve(0, input, 0, count));
  return planOf([receiveReduceCopy(guest, input(), output(), count)], ...halve(0, output, 0, count), [
    send(output(), guest, count),
  ]);
}
