import { InvalidArgumentError } from 'commander';

import type { Kind } from '../lib/setting-kinds.js';

/** Makes a commander argument parser of a kind of setting. */
export function parserOf<T>(kind: Kind<T>): (text: string) => T {
  return (text) => {
    const value = kind.parse(text);
    if (value === undefined) throw new InvalidArgumentError(`It must be ${kind.expected}.`);
    return value;
  };
}
