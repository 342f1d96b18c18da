import { NOBODY, type Place, type Step } from './plan.js';
import { output, receive, send } from './steps.js';
import { doublings } from './topology.js';

/**
 * A rank's place when any number of members must act as a power of two. The surplus ranks are guests:
 * each hands its data to the next member, sits out, and gets the result back from it.
 */
export type Seat =
  | { readonly guestOf: number }
  | {
      /** The rank whose data this one takes over, or NOBODY. */
      readonly guest: number;
      /** Bit d tells which side of dimension d this rank is on. */
      readonly corner: number;
      /** The rank across each dimension, nearest first. */
      readonly partners: readonly number[];
    };

export function seatOf(members: readonly number[], rank: number): Seat {
  const corners = 2 ** (31 - Math.clz32(members.length));
  const guests = members.length - corners;
  const position = members.indexOf(rank);
  const paired = position < 2 * guests;
  if (paired && position % 2 === 0) return { guestOf: members[position + 1] };
  const corner = paired ? position >> 1 : position - guests;
  const rankAt = (other: number): number => members[other < guests ? 2 * other + 1 : other + guests];
  return {
    guest: paired ? members[position - 1] : NOBODY,
    corner,
    partners: doublings(corners).map((distance) => rankAt(corner ^ distance)),
  };
}

export function guestSteps(guestOf: number, own: Place, count: number): [Step, Step] {
  return [send(own, guestOf, count), receive(guestOf, output(), count)];
}
