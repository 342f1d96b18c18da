import type { Settings } from '../settings.js';

/**
 * Whether `ranks` may act for a communicator of `size`. Any two sets that may have a living rank in common,
 * which is why a communicator never has two successors.
 */
export function isQuorum(
  rule: Settings['quorum'],
  size: number,
  ranks: readonly number[],
  hasEnded: (rank: number) => boolean,
): boolean {
  if (2 * ranks.length > size || (2 * ranks.length === size && ranks.includes(0))) return true;
  if (rule === 'majority') return false;
  return Array.from({ length: size }).every((_, rank) => hasEnded(rank) || ranks.includes(rank));
}
