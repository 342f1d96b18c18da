import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';

import { messageOf } from '../../lib/errors.js';
import { processes } from '../../lib/native/process.js';
import type { Kind } from '../../lib/setting-kinds.js';
import { refuse, type Workload } from './workload.js';

const LARGEST = 2 ** 20;

/** The kernel's way to list cores, which job files use for ranks. */
export const numberList: Kind<readonly number[]> = {
  expected: 'a list such as 0-3,8',
  parse(value) {
    const numbers = new Set<number>();
    for (const part of String(value).split(',')) {
      const match = /^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/.exec(part);
      const [first, last] = [Number(match?.[1]), Number(match?.[2] ?? match?.[1])];
      if (!(first <= last && last <= LARGEST)) return undefined;
      for (let number = first; number <= last; number++)
        if (numbers.size === numbers.add(number).size) return undefined;
    }
    return [...numbers];
  },
};

/**
 * Moves this thread to a job's NUMA node, so that the memory that it then touches is there too. It keeps those of its
 * own cores that are on the node, if there are any. Returns how to move it back.
 */
export function moveToNode({ numaNode: node, lines }: Workload): () => void {
  if (node === undefined) return () => undefined;
  const own = processes.allowedCores();
  try {
    const cores =
      numberList.parse(readFileSync(`/sys/devices/system/node/node${node}/cpulist`, 'latin1')) ?? [];
    const kept = own.filter((core) => cores.includes(core));
    processes.setAllowedCores(kept.length > 0 ? kept : cores);
  } catch (error) {
    refuse(
      `${lines?.numaNode}: ${hostname()} has no NUMA node ${node} with cores for this job (${messageOf(error)}).`,
    );
  }
  return () => processes.setAllowedCores(own);
}
