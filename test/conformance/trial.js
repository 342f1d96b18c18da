// Runs one collective on real arrays, and checks it against the reference.
import assert from 'node:assert/strict';

import { expectedResult, makeData, randomSource } from './reference.js';

export const KEEPS_LENGTH = ['allreduce', 'broadcast', 'reduce', 'scan'];
export const CHUNKED = ['allgather', 'gather', 'reduceScatter', 'scatter', 'alltoall'];
export const REDUCING = ['allreduce', 'reduce', 'scan', 'reduceScatter'];
const ROOTED = ['broadcast', 'reduce', 'gather', 'scatter'];
const GUARD = 0xa5;

const bytesOf = (array) => Buffer.from(array.buffer, array.byteOffset, array.byteLength);
const sum = (counts) => counts.reduce((total, count) => total + count, 0);

/** A view at any offset of any kind of memory, with guard bytes around it. */
function place(comm, Type, length, random, memory) {
  const [before, after] = [random.below(20), random.below(3)];
  const bytes = (before + length + after) * Type.BYTES_PER_ELEMENT;
  const kind = memory ?? random.pick(['plain', 'plain', 'shared', 'alloc', 'alloc']);
  const buffer = {
    plain: () => new ArrayBuffer(bytes),
    shared: () => new SharedArrayBuffer(bytes),
    alloc: () => comm.alloc(Uint8Array, bytes).buffer,
  }[kind]();
  new Uint8Array(buffer).fill(GUARD);
  return new Type(buffer, before * Type.BYTES_PER_ELEMENT, length);
}

function assertGuards(view, what) {
  const whole = new Uint8Array(view.buffer);
  const around = [
    ...whole.subarray(0, view.byteOffset),
    ...whole.subarray(view.byteOffset + view.byteLength),
  ];
  assert.ok(
    around.every((byte) => byte === GUARD),
    `${what} wrote outside its view`,
  );
}

function assertSame(actual, expected, what) {
  assert.equal(actual.length, expected.length, `${what}: length`);
  if (bytesOf(actual).equals(bytesOf(expected))) return;
  const at = actual.findIndex((value, index) => !Object.is(value, expected[index]));
  assert.equal(at, -1, `${what}: element ${at} is ${actual[at]}, not ${expected[at]}`);
}

function inputLength({ name, count, shares, root }, rank) {
  if (KEEPS_LENGTH.includes(name)) return count;
  const holdsAll = name === 'reduceScatter' || name === 'alltoall' || (name === 'scatter' && rank === root);
  return holdsAll ? sum(shares[rank]) : shares[0][rank];
}

function optionsOf({ name, type, op, root, exclusive, shares, uneven }, rank) {
  return {
    dtype: type.dtype,
    ...(REDUCING.includes(name) && { op }),
    ...(ROOTED.includes(name) && { root }),
    ...(name === 'scan' && { exclusive }),
    ...(uneven && name !== 'alltoall' && { counts: shares[0] }),
    ...(uneven &&
      name === 'alltoall' && { sendCounts: shares[rank], recvCounts: shares.map((row) => row[rank]) }),
  };
}

/**
 * Makes the call that all ranks share in `trial`, `turns` times on the same arrays with new contents. Each rank chooses
 * for itself whether it blocks, uses `out`, and which memory it passes. Resolves when the results have been checked.
 */
export async function runTrial(comm, trial, turns = 1) {
  const { name, type, op, root, seed, memory } = trial;
  const { rank, size } = comm;
  const random = randomSource(seed * 31 + rank);
  const anyOrder = !comm.settings.reproducible && !type.half;
  const cases = Array.from({ length: turns }, (_, turn) => {
    const inputs = Array.from({ length: size }, (_, from) =>
      makeData(type, op, inputLength(trial, from), seed + 1000 * from + turn, anyOrder),
    );
    return { input: inputs[rank], expected: expectedResult(trial, inputs, rank) };
  });
  const data = place(comm, type.Type, cases[0].input.length, random, memory);

  const fillsData = KEEPS_LENGTH.includes(name) || (name === 'scatter' && rank !== root);
  const length = cases[0].expected?.length;
  const style = length === undefined ? 'default' : (trial.style ?? random.pick(['default', 'out', 'same']));
  let out;
  if (style === 'same' && length === data.length) out = data;
  else if (style !== 'default') out = place(comm, type.Type, length, random, memory);

  const options = { ...optionsOf(trial, rank), out };
  const blocks = random.below(2);
  const call = `rank ${rank} of ${size}, ${JSON.stringify({ ...trial, type: type.dtype ?? type.Type.name, style })}`;
  for (const [turn, { input, expected }] of cases.entries()) {
    data.set(input);
    const result = blocks ? comm[`${name}Sync`](data, options) : await comm[name](data, options);

    const what = `${call}, turn ${turn}`;
    if (out ?? fillsData) assert.ok(result === (out ?? data), `${what} returned another array`);
    else
      assert.ok(
        expected ? result instanceof type.Type : result === undefined,
        `${what} returned the wrong kind`,
      );
    if (expected) assertSame(result, expected, what);
    if (!expected || result !== data) assertSame(data, input, `${what}, its input`);
    for (const view of out ? [data, out] : [data]) assertGuards(view, what);
  }
}
