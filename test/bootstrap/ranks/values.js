/** Empty, around the ends of the first two PMI pieces, and long. */
export const LENGTHS = [0, 1, 251, 252, 253, 508, 509, 5000];

export function valueOf(rank, length) {
  return Buffer.from(Array.from({ length }, (_, i) => i * 7 + (i >> 8) + rank));
}
