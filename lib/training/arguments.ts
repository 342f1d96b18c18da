import { show } from '../api/request.js';

/** Ignoring a misspelt option would train another model than the one meant. */
export function checkNoOtherOptions(others: object): void {
  const [name] = Object.keys(others);
  if (name !== undefined) throw new TypeError(`There is no option ${name}.`);
}

function checkNumber(
  name: string,
  value: unknown,
  valid: (value: number) => boolean,
  expected: string,
): number {
  if (typeof value === 'number' && valid(value)) return value;
  const Problem = typeof value === 'number' ? RangeError : TypeError;
  throw new Problem(`${name} must be ${expected}, not ${show(value)}.`);
}

export interface Weighting {
  /** The number of samples that this rank's values are the mean of. 1 unless given, and 0 for none. */
  batchSize?: number;
}

export function readBatchSize(weighting: Weighting = {}): number {
  if (typeof weighting !== 'object')
    throw new TypeError(`options must be an object such as { batchSize }, not ${show(weighting)}.`);
  const { batchSize = 1, ...others } = weighting;
  checkNoOtherOptions(others);
  return checkNumber('batchSize', batchSize, (size) => size >= 0 && size < Infinity, 'a number from 0 up');
}

export function readMaxNorm(maxNorm: unknown): number | undefined {
  return maxNorm === undefined ? undefined : checkNumber('maxNorm', maxNorm, (norm) => norm > 0, 'above 0');
}
