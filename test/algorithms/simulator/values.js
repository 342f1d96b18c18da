/**
 * A simulated element is two 16-bit hashes. The high one is a sum, so it tells which values were reduced.
 * The low one is commutative but not associative, as floats are, so it tells in what order.
 */

function scramble(word) {
  let bits = Math.imul(word ^ (word >>> 16), 0x7feb352d);
  bits = Math.imul(bits ^ (bits >>> 15), 0x846ca68b);
  return bits ^ (bits >>> 16);
}

/** One-to-one on 16 bits, so that a difference survives a long fold. */
function permute(value) {
  const bits = Math.imul(value, 40503) & 0xffff;
  return bits ^ (bits >>> 7);
}

export const GARBAGE = 0x5eed0bad;

export const contribution = (rank, index) => scramble(scramble(rank + 1) + index);

export const sumOf = (value) => value >>> 16;

export const combine = (a, b) => ((sumOf(a) + sumOf(b)) << 16) | ((permute(a) + permute(b)) & 0xffff);

/** Stands for the division of `avg`: doing it early, twice or by the wrong number changes the sum. */
export const complete = (value, ranks) =>
  ranks > 1 ? ((Math.imul(sumOf(value), 40503) + ranks) << 16) | (value & 0xffff) : value;

/** Seeded. Each call gives an integer below its argument. */
export function createRandom(seed) {
  let state = scramble(seed);
  return (limit) => (scramble((state = (state + 0x9e3779b9) | 0)) >>> 0) % limit;
}
