import type { Place, Step } from './plan.js';
import { lane, step } from './steps.js';

/** Where a fold's last step puts its result. */
export type Destination = Partial<Pick<Step, 'target' | 'to' | 'completes' | 'parks'>>;

/** Where a step gets a contributor's value: from that rank or, if it is this one, at `own`. */
export function valueOf(contributor: number, rank: number, own: Place): Partial<Step> {
  return contributor === rank ? { source: own } : { from: contributor };
}

/**
 * Reduces one value from each contributor, strictly left to right, with partial results in lane 0 only.
 * This rank's own value, if it is a contributor, is at `own`.
 */
export function fold(
  rank: number,
  contributors: readonly number[],
  own: Place,
  count: number,
  destination: Destination,
): Step[] {
  // The first two values commute, so if one is here it need not be copied to the lane.
  const startsHere = contributors.length > 1 && contributors.slice(0, 2).includes(rank);
  const remaining = startsHere ? contributors.filter((other) => other !== rank) : contributors;
  const partial = lane();
  const firstOperand = startsHere ? own : undefined;
  return remaining.map((contributor, index) => {
    const { from, source } = valueOf(contributor, rank, own);
    const operand = index === 0 ? firstOperand : partial;
    return index < remaining.length - 1
      ? step(count, { from, source, operand, target: partial })
      : step(count, { from, source, operand, ...destination });
  });
}
