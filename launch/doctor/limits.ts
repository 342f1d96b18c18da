import { readFileSync } from 'node:fs';

import { type Problem, warning } from './problem.js';

/** Null is unlimited. */
export interface Limits {
  readonly lockedBytes: number | null;
  readonly descriptors: number | null;
}

/** Links take a few MiB each, and every array from alloc() is locked as well. */
const ENOUGH_LOCKED_BYTES = 2 ** 30;
/** A rank that has sent collectives and messages to a peer on its host. */
const DESCRIPTORS_PER_PEER = 6;
const OWN_DESCRIPTORS = 256;

export function readLimits(): Limits {
  const table = readFileSync('/proc/self/limits', 'latin1');
  const limit = (name: string): number | null => {
    const digits = new RegExp(`^Max ${name} +(\\d+)`, 'm').exec(table)?.[1];
    return digits === undefined ? null : Number(digits);
  };
  return { lockedBytes: limit('locked memory'), descriptors: limit('open files') };
}

export function limitProblems(
  { lockedBytes, descriptors }: Limits,
  usesVerbs: boolean,
  ranks: number,
): Problem[] {
  const problems: Problem[] = [];
  if (usesVerbs && (lockedBytes ?? Infinity) < ENOUGH_LOCKED_BYTES) {
    const what = `The limit on locked memory is ${Number(lockedBytes) / 1024} KiB, and verbs locks its slots and the arrays from alloc().`;
    const fix =
      'Raise it with `ulimit -l unlimited` (LimitMEMLOCK=infinity for slurmd, --ulimit memlock=-1 for Docker).';
    problems.push(warning(what, fix));
  }
  const need = OWN_DESCRIPTORS + DESCRIPTORS_PER_PEER * (ranks - 1);
  if ((descriptors ?? Infinity) < need) {
    const what = `The limit on descriptors is ${descriptors}, and a rank that talks to every other may need ${need}.`;
    problems.push(
      warning(what, 'Raise it with `ulimit -n` (LimitNOFILE for slurmd, --ulimit nofile for Docker).'),
    );
  }
  return problems;
}
