import { readFileSync } from 'node:fs';

/** The hardware threads of one physical core share a name. Where the kernel does not say, each is a core. */
export function physicalCoreOf(thread: number): string {
  try {
    return readFileSync(`/sys/devices/system/cpu/cpu${thread}/topology/thread_siblings_list`, 'utf8');
  } catch {
    return String(thread);
  }
}

/**
 * Deals hardware threads out to ranks in runs of neighbours. Ranks share a physical core only when they
 * outnumber those. When they outnumber the threads too, they are dealt out in turn if that comes out even, since
 * the scheduler seldom moves a rank that yields. Otherwise the result is undefined, and none is bound.
 */
export function shareCores(
  threads: readonly number[],
  ranks: number,
  coreOf: (thread: number) => string = physicalCoreOf,
): number[][] | undefined {
  if (ranks > threads.length) {
    if (ranks % threads.length !== 0) return undefined;
    return Array.from({ length: ranks }, (_, rank) => [threads[rank % threads.length]]);
  }
  const siblings = new Map<string, number[]>();
  for (const thread of threads) {
    const core = coreOf(thread);
    siblings.set(core, [...(siblings.get(core) ?? []), thread]);
  }
  const cores = [...siblings.values()];
  const units = ranks <= cores.length ? cores : cores.flat().map((thread) => [thread]);
  const start = (rank: number): number => Math.ceil((rank * units.length) / ranks);
  return Array.from({ length: ranks }, (_, rank) => units.slice(start(rank), start(rank + 1)).flat());
}
