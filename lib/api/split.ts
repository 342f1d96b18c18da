import { Op } from '../data-types.js';
import { Kind } from '../signature.js';
import { checkInteger, type Request, Takes } from './request.js';

const LIMIT = Number.MAX_SAFE_INTEGER;

/** A split gathers every rank's colour and key. `open` gets the old ranks of this rank's part, in their new order. */
export function describeSplit(
  request: Request,
  color: unknown,
  key: unknown,
  options: unknown,
  open: (ranks: number[]) => unknown,
): void {
  request.begin(Kind.Allgather, options, Takes.Nothing);
  const own = Float64Array.of(
    color === null ? NaN : checkInteger('color (or null)', color, -LIMIT, LIMIT),
    checkInteger('key', key, -LIMIT, LIMIT),
  );
  const all = new Float64Array(2 * request.size);
  request.count = request.setInput(own).length;
  request.setOutput(all, all.length);
  // An allgather has no op, so one tells a split from the program's own allgather.
  request.op = Op.Prod;
  request.finish = () => {
    if (color === null) return null;
    const ranks = Array.from({ length: request.size }, (_, rank) => rank).filter(
      (rank) => all[2 * rank] === color,
    );
    return open(ranks.sort((a, b) => all[2 * a + 1] - all[2 * b + 1]));
  };
}
