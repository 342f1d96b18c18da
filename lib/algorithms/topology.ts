import type { Topology } from './plan.js';

function groupByKey<Item>(items: Iterable<Item>, keyOf: (item: Item) => string): Item[][] {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return [...groups.values()];
}

/**
 * Takes one key per rank. The ring visits each host once and each rack once, however the launcher
 * numbered the ranks. A host is in the rack of its first rank.
 */
export function createTopology(hostKeys: readonly string[], rackKeys?: readonly string[]): Topology {
  const unracked = groupByKey(hostKeys.keys(), (rank) => hostKeys[rank]);
  const hosts = groupByKey(unracked, ([first]) => rackKeys?.[first] ?? '').flat();
  const ring = hosts.flat();
  const hostOf = ring.map(() => 0);
  const ringPosition = ring.map(() => 0);
  for (const [host, ranks] of hosts.entries()) for (const rank of ranks) hostOf[rank] = host;
  for (const [position, rank] of ring.entries()) ringPosition[rank] = position;
  return { size: ring.length, hosts, hostOf, ring, ringPosition };
}

/** `index` modulo `size`, never negative. */
export function wrap(index: number, size: number): number {
  return ((index % size) + size) % size;
}

/** The same cycle, beginning at `first`. */
export function startingAt(ranks: readonly number[], first: number): number[] {
  const index = ranks.indexOf(first);
  return ranks.slice(index).concat(ranks.slice(0, index));
}

/** 0, 1, ..., size - 1. */
export function firstRanks(size: number): number[] {
  const ranks: number[] = [];
  for (let rank = 0; rank < size; rank++) ranks.push(rank);
  return ranks;
}

/** Every other rank, from the next one round, so that ranks do not all turn to the same peer at once. */
export function peersOf(rank: number, size: number): number[] {
  return startingAt(firstRanks(size), rank).slice(1);
}

/** The rank `distance` places further round the ring. */
export function ringNeighbour(
  { ring, ringPosition, size }: Topology,
  rank: number,
  distance: number,
): number {
  return ring[wrap(ringPosition[rank] + distance, size)];
}

/** 1, 2, 4, ... below `limit`. */
export function doublings(limit: number): number[] {
  const distances: number[] = [];
  for (let distance = 1; distance < limit; distance *= 2) distances.push(distance);
  return distances;
}
