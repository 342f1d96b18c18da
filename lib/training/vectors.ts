/** Arithmetic on float32 arrays, by the addon's vector kernels. */
import { DataType, kernelOf, Op, Wide } from '../data-types.js';
import { native } from '../native/core.js';

const { args } = native;

export type HalfName = 'float16' | 'bfloat16';

/** `target = source * scale + target * keep`, for arrays of one length. With a `keep` of 0, the target is not read. */
export function blend(target: Float32Array, source: Float32Array, scale: number, keep = 0): void {
  args[0] = native.addressOf(target);
  args[1] = native.addressOf(source);
  args[2] = Math.min(target.length, source.length);
  args[3] = scale;
  args[4] = keep;
  native.blend();
}

export function sumOfSquares(values: Float32Array): number {
  args[0] = native.addressOf(values);
  args[1] = values.length;
  native.sumOfSquares();
  return args[0];
}

/** Copies float32 to a 16-bit float, rounding to nearest, or back. */
export function convert(
  target: Float32Array | Uint16Array,
  source: Float32Array | Uint16Array,
  half: HalfName,
): void {
  const type = half === 'float16' ? DataType.Float16 : DataType.BFloat16;
  args.fill(0);
  args[0] = native.addressOf(target);
  args[2] = native.addressOf(source);
  args[3] = target.length;
  args[5] = kernelOf(type, Op.Sum, target.BYTES_PER_ELEMENT === 4 ? Wide.Result : Wide.Source);
  native.reduce();
}

/** Scales `values` down if `norm`, of which they are all or a part, is above `maxNorm`. */
export function clip(values: Float32Array, norm: number, maxNorm: number): void {
  if (norm > maxNorm) blend(values, values, maxNorm / norm);
}

export function anyOverlap(arrays: readonly Float32Array[]): boolean {
  const spans = arrays
    .map((array) => [native.addressOf(array), array.byteLength])
    .filter(([, bytes]) => bytes > 0);
  spans.sort(([a], [b]) => a - b);
  return spans.some(([start, bytes], index) => start + bytes > spans[index + 1]?.[0]);
}
