import { constants } from 'node:buffer';
import { totalmem } from 'node:os';

import { firstRanks } from '../../lib/algorithms/topology.js';
import type { Communicator } from '../../lib/index.js';
import { OPERATIONS } from './operations.js';
import { formatBytes } from './plot.js';
import { placementsOf } from './sweep.js';
import { Arena, extentOf } from './trial.js';
import { refuse, type Workload } from './workload.js';

/** Refuses sizes that cannot fit, which the kernel would answer by killing a process of its choice. */
export function checkMemory(world: Communicator, workload: Workload): void {
  const { ranks = firstRanks(world.size), variants, sizes, startOffset } = workload;
  const host = world.hostOf(world.rank);
  const ranksHere = ranks.filter((rank) => world.hostOf(rank) === host).length;
  for (const variant of variants) {
    const { bytes } = extentOf(variant, sizes.at(-1)!, ranks.length);
    const { chunked = 'both' } = OPERATIONS[variant.operation];
    const second = chunked === 'both' ? bytes : bytes / ranks.length;
    const needed = ranksHere * (bytes + (placementsOf(variant, workload).includes('out') ? second : 0));
    const tooLarge = (why: string): never =>
      refuse(`${variant.operation} of ${formatBytes(bytes)} ${why}. Lower ${workload.lines ? 'bs' : '-e'}.`);
    if (needed > totalmem())
      tooLarge(`needs ${formatBytes(needed)} on ${host}, which has ${formatBytes(totalmem())}`);
    if (Arena.capacityFor(bytes, startOffset) > constants.MAX_LENGTH)
      tooLarge(`is too much for this Node.js, whose arrays end at ${formatBytes(constants.MAX_LENGTH)}`);
  }
}
