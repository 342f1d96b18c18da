/** Seeded input for any rank, and the result that it must give, worked out here without the kernels. */
import {
  bytesOf,
  DataType,
  ELEMENT_BYTES,
  fillWithIdentity,
  isHalf,
  OP_NAMES,
  type OpName,
  type TypedArray,
  type TypedArrayConstructor,
} from '../../lib/data-types.js';
import type { Block } from './operations.js';

/** By DataType. */
export const ARRAY_TYPES = [
  ...[Int8Array, Uint8Array, Uint8ClampedArray, Int16Array, Uint16Array, Int32Array, Uint32Array],
  ...[BigInt64Array, BigUint64Array, Float32Array, Float64Array, Uint16Array, Uint16Array],
] as readonly TypedArrayConstructor[];

/** Input repeats, so that checking is mostly comparing memory. A prime shows up any slice in the wrong place. */
const PERIOD = 4093;
/** With more ranks than this to an element, a product would overflow and a minimum would always be the same. */
const CONTRIBUTORS = 4;

const add = (a: number, b: number): number => a + b;
/** `neutral` is what the ranks hold that do not contribute to an element. */
const FOLDS: Record<OpName, { fold: (a: number, b: number) => number; neutral?: number }> = {
  sum: { fold: add },
  avg: { fold: add },
  xor: { fold: (a, b) => a ^ b },
  prod: { fold: (a, b) => a * b, neutral: 1 },
  min: { fold: Math.min, neutral: 127 },
  max: { fold: Math.max, neutral: 0 },
  and: { fold: (a, b) => a & b, neutral: 127 },
  or: { fold: (a, b) => a | b, neutral: 0 },
};

/** 32 well-mixed bits. */
export function hash(seed: number, value: number): number {
  let bits = Math.imul(seed, 0x9e3779b1) ^ Math.imul(value + 1, 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 16), 0x7feb352d);
  bits = Math.imul(bits ^ (bits >>> 15), 0x846ca68b);
  return (bits ^ (bits >>> 16)) >>> 0;
}

const single = new Float32Array(1);
const singleBits = new Uint32Array(single.buffer);

/** The nearest 16-bit float to a number that is 0 or normal. */
function halfBits(value: number, type: DataType): number {
  if (value === 0) return 0;
  single[0] = value;
  const [bits, dropped] = type === DataType.BFloat16 ? [singleBits[0], 16] : [singleBits[0] - 0x38000000, 13];
  const rounded = (bits + (1 << (dropped - 1)) - 1 + ((bits >>> dropped) & 1)) >>> dropped;
  return type === DataType.Float16 ? Math.min(rounded, 0x7c00) : rounded;
}

/** Every rank's input. Values to reduce are small whole numbers, so the order of folding cannot matter. */
export class Pattern {
  private readonly width: number;

  /** With no `op` the data only moves, and every bit of it is random. */
  constructor(
    private readonly type: DataType,
    private readonly op: OpName | undefined,
    private readonly size: number,
    private readonly seed: number,
    private readonly period = PERIOD,
  ) {
    this.width = ELEMENT_BYTES[type];
  }

  fill(array: TypedArray, rank: number): void {
    const bytes = bytesOf(array);
    const first = this.firstPeriod({ ranks: [rank], offset: 0 }, array.length);
    for (let at = 0; at < bytes.length; at += first.length)
      bytes.set(first.subarray(0, bytes.length - at), at);
  }

  /** How many elements of `bytes` differ from the block. */
  countWrong(bytes: Uint8Array, block: Block): number {
    const expected = this.firstPeriod(block, bytes.length / this.width);
    let wrong = 0;
    for (let at = 0; at < bytes.length; at += expected.length) {
      const part = bytes.subarray(at, at + expected.length);
      if (expected.compare(part, 0, part.length, 0, part.length) === 0) continue;
      for (let start = 0, end = this.width; start < part.length; start = end, end += this.width)
        if (expected.compare(part, start, end, start, end) !== 0) wrong++;
    }
    return wrong;
  }

  private firstPeriod({ ranks, offset }: Block, count: number): Buffer {
    const { type, op, width, period } = this;
    const length = Math.min(count, period);
    const buffer = new ArrayBuffer(length * width);
    const bytes = Buffer.from(buffer);
    const array = new ARRAY_TYPES[type](buffer, 0, length) as TypedArray & Record<number, number | bigint>;
    if (op === undefined) {
      const seed = hash(this.seed, ranks[0]);
      const start = (offset % period) * width;
      for (let i = 0; i < bytes.length; i++) bytes[i] = hash(seed, (start + i) % (period * width));
    } else if (ranks.length === 0) {
      fillWithIdentity(array, type, OP_NAMES.indexOf(op));
    } else {
      const big = type === DataType.BigInt64 || type === DataType.BigUint64;
      for (let i = 0; i < length; i++) {
        const value = this.foldAt(op, ranks, (offset + i) % period);
        array[i] = big ? BigInt(value) : isHalf(type) ? halfBits(value, type) : value;
      }
    }
    return bytes;
  }

  private foldAt(op: OpName, ranks: readonly number[], index: number): number {
    const { fold, neutral } = FOLDS[op];
    const largest = op === 'prod' ? 3 : isHalf(this.type) || this.type === DataType.Uint8Clamped ? 15 : 127;
    let result = 0;
    for (let i = 0; i < ranks.length; i++) {
      const silent = neutral !== undefined && (ranks[i] + index) % this.size >= CONTRIBUTORS;
      const value = silent ? neutral : 1 + (hash(hash(this.seed, ranks[i]), index) % largest);
      result = i === 0 ? value : fold(result, value);
    }
    return op === 'avg' ? result / ranks.length : result;
  }
}
