import { createRandom } from '../algorithms/simulator/values.js';

/** FUZZ_SEED and FUZZ_SCALE make a longer run, or another one. */
export const SEED = Number(process.env.FUZZ_SEED ?? 1);
export const rounds = (count) => count * Number(process.env.FUZZ_SCALE ?? 1);

export function createFuzzer(seed = SEED) {
  const below = createRandom(seed);
  const junk = (length) => Buffer.from(Array.from({ length }, () => below(256)));
  /** Changes, drops or inserts a few bytes. */
  function mutate(bytes) {
    for (let edits = 1 + below(3); edits > 0; edits--) {
      const at = below(bytes.length + 1);
      const inserted = below(2) ? junk(below(3)) : bytes.subarray(below(at + 1), at);
      bytes = Buffer.concat([bytes.subarray(0, at), inserted, bytes.subarray(at + below(3))]);
    }
    return bytes;
  }
  /** Replaces one part of a message by a value of another kind. */
  function warp(value) {
    const keys =
      typeof value === 'object' && value !== null && !ArrayBuffer.isView(value) ? Object.keys(value) : [];
    if (keys.length === 0 || below(8) === 0)
      return [null, undefined, -1, 2 ** 53, NaN, '', 'constructor', [], {}, [[]], true][below(11)];
    const key = keys[below(keys.length)];
    return Object.assign(Array.isArray(value) ? [] : {}, value, { [key]: warp(value[key]) });
  }
  return { below, junk, mutate, warp, pick: (list) => list[below(list.length)] };
}
