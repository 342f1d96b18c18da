import { Chunks } from './chunks.js';
import { receiveFromOwners, sendToOwners } from './direct-reductions.js';
import { valueOf } from './fold.js';
import type { Place, Plan, Problem } from './plan.js';
import { lane, planOf, step } from './steps.js';
import { peersOf } from './topology.js';

/**
 * Each rank owns a chunk, folds it in rank order, and hands every rank its prefix on the way.
 * Cost: twice p - 1 messages at once, 2n(p - 1)/p sent.
 */
export function directScan({ rank, topology: { size }, count }: Problem, exclusive: boolean): Plan {
  const chunks = Chunks.split(count, size);
  const length = chunks.count(rank);
  const own = chunks.input(rank);
  const peers = peersOf(rank, size);
  const contributors = exclusive ? size - 1 : size;
  // An exclusive prefix is handed out after its rank's value was read, since in place it overwrites that
  // value. So two prefixes are alive at once.
  const lanes = exclusive ? [lane(0), lane(1)] : [lane()];
  const prefixOf = (ranks: number): Place | undefined =>
    ranks === 0 ? undefined : lanes[(ranks - 1) % lanes.length];

  const steps = rank < contributors ? sendToOwners(peers, chunks) : [];
  for (let other = 0; other < size; other++) {
    if (other < contributors) {
      const { from, source } = valueOf(other, rank, own);
      steps.push(step(length, { from, source, operand: prefixOf(other), target: prefixOf(other + 1) }));
    }
    const completes = exclusive ? other : other + 1;
    const source = prefixOf(completes);
    if (!source) continue;
    if (other === rank) steps.push(step(length, { source, target: chunks.output(rank), completes }));
    else steps.push(step(length, { source, to: other, completes }));
  }
  return planOf(exclusive && rank === 0 ? steps : steps.concat(receiveFromOwners(peers, chunks)));
}
