// What each collective should give, in plain JavaScript that shares nothing with the library.

/** A seeded generator of whole numbers below a bound. */
export function randomSource(seed) {
  let state = seed | 0;
  const below = (bound) => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return Math.floor((((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32) * bound);
  };
  return { below, pick: (list) => list[below(list.length)] };
}

function halfFormat(fractionBits, bias) {
  const unit = 2 ** fractionBits;
  const infinity = (2 * bias + 1) * unit;
  return {
    decode(bits) {
      const [sign, size] = [bits & 0x8000 ? -1 : 1, bits & 0x7fff];
      if (size >= infinity) return size === infinity ? sign * Infinity : NaN;
      const exponent = Math.floor(size / unit);
      return (
        sign *
        (exponent === 0 ? size : unit + (size % unit)) *
        2 ** (Math.max(exponent, 1) - bias - fractionBits)
      );
    },
    encode(value) {
      if (Number.isNaN(value)) return infinity + unit / 2;
      const size = Math.abs(value);
      const exponent = Math.min(Math.max(Math.floor(Math.log2(size)), 1 - bias), bias + 1);
      const scaled = size / 2 ** (exponent - fractionBits);
      const rounded = scaled % 1 === 0.5 ? 2 * Math.round(scaled / 2) : Math.round(scaled);
      const sign = value < 0 || Object.is(value, -0) ? 0x8000 : 0;
      return sign | Math.min((exponent + bias - 1) * unit + rounded, infinity);
    },
  };
}

const FLOAT_OPS = ['sum', 'prod', 'min', 'max', 'avg'];
const INTEGER_OPS = ['sum', 'prod', 'min', 'max', 'and', 'or', 'xor'];

export const TYPES = {
  ...Object.fromEntries(
    [Int8Array, Uint8Array, Uint8ClampedArray, Int16Array, Uint16Array, Int32Array, Uint32Array].map(
      (Type) => [Type.name, { Type, ops: INTEGER_OPS }],
    ),
  ),
  BigInt64Array: { Type: BigInt64Array, ops: INTEGER_OPS, big: true },
  BigUint64Array: { Type: BigUint64Array, ops: INTEGER_OPS, big: true },
  Float32Array: { Type: Float32Array, ops: FLOAT_OPS, round: Math.fround },
  Float64Array: { Type: Float64Array, ops: FLOAT_OPS, round: (value) => value },
  float16: {
    Type: Uint16Array,
    ops: FLOAT_OPS,
    round: Math.fround,
    dtype: 'float16',
    half: halfFormat(10, 15),
  },
  bfloat16: {
    Type: Uint16Array,
    ops: FLOAT_OPS,
    round: Math.fround,
    dtype: 'bfloat16',
    half: halfFormat(7, 127),
  },
};

const SPECIAL = [NaN, Infinity, -Infinity, -0, 0];

/** Unless `anyOrder` is false, floats are such that every order of folding gives the same result. */
export function makeData(type, op, length, seed, anyOrder) {
  const random = randomSource(seed);
  const data = new type.Type(length);
  if (!type.round) {
    const bytes = new Uint8Array(data.buffer);
    // Small values, so that clamped results are not all 255.
    const bound = type.Type === Uint8ClampedArray ? (op === 'prod' ? 6 : 90) : 256;
    for (let i = 0; i < bytes.length; i++) bytes[i] = random.below(bound);
    return data;
  }
  for (let i = 0; i < length; i++) {
    let value = op === 'prod' ? random.pick([1, -1, 2, 0.5]) : random.below(201) - 100;
    if (!anyOrder) value *= 1 + random.below(2 ** 30) / 2 ** 30;
    if (random.below(200) === 0) value = random.pick(SPECIAL);
    data[i] = type.half ? type.half.encode(value) : value;
  }
  return data;
}

const FOLDS = {
  sum: (a, b) => a + b,
  avg: (a, b) => a + b,
  prod: (a, b) => a * b,
  min: (a, b) => (typeof a === 'bigint' ? (a < b ? a : b) : Math.min(a, b)),
  max: (a, b) => (typeof a === 'bigint' ? (a > b ? a : b) : Math.max(a, b)),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
};

function identity(type, op) {
  if (type.round) return { prod: 1, min: Infinity, max: -Infinity }[op] ?? 0;
  const bits = BigInt(8 * type.Type.BYTES_PER_ELEMENT);
  const [low, high] = type.Type.name.includes('Uint')
    ? [0n, 2n ** bits - 1n]
    : [-(2n ** (bits - 1n)), 2n ** (bits - 1n) - 1n];
  const value = { prod: 1n, min: high, max: low, and: 2n ** bits - 1n }[op] ?? 0n;
  return type.big ? value : Number(value);
}

/** Folds the arrays in the order given. */
export function fold(type, op, arrays, length) {
  const result = new type.Type(length);
  const wraps = op === 'prod' && !type.round && !type.big && type.Type !== Uint8ClampedArray;
  const combine = wraps ? Math.imul : FOLDS[op];
  const store = type.round ?? ((value) => ((result[length - 1] = value), result[length - 1]));
  const read = type.half?.decode ?? ((value) => value);
  for (let i = 0; i < length; i++) {
    let value = arrays.length > 0 ? read(arrays[0][i]) : identity(type, op);
    for (let rank = 1; rank < arrays.length; rank++) value = store(combine(value, read(arrays[rank][i])));
    if (op === 'avg' && arrays.length > 0) value = store(value / arrays.length);
    result[i] = type.half ? type.half.encode(value) : value;
  }
  return result;
}

function join(type, arrays) {
  const result = new type.Type(arrays.reduce((length, array) => length + array.length, 0));
  arrays.reduce((offset, array) => (result.set(array, offset), offset + array.length), 0);
  return result;
}

function chunkOf(array, counts, index) {
  const start = counts.slice(0, index).reduce((sum, count) => sum + count, 0);
  return array.subarray(start, start + counts[index]);
}

/** `inputs` are every rank's. `shares[i][j]` is the length of rank i's chunk j. Undefined: the rank gets nothing. */
export function expectedResult({ name, type, op, root, exclusive, shares }, inputs, rank) {
  const { length } = inputs[0];
  const ownChunks = () => inputs.map((input, from) => chunkOf(input, shares[from], rank));
  return {
    allreduce: () => fold(type, op, inputs, length),
    broadcast: () => inputs[root],
    reduce: () => (rank === root ? fold(type, op, inputs, length) : undefined),
    scan: () => fold(type, op, inputs.slice(0, exclusive ? rank : rank + 1), length),
    allgather: () => join(type, inputs),
    gather: () => (rank === root ? join(type, inputs) : undefined),
    reduceScatter: () => fold(type, op, ownChunks(), shares[0][rank]),
    scatter: () => chunkOf(inputs[root], shares[root], rank),
    alltoall: () => join(type, ownChunks()),
  }[name]();
}
