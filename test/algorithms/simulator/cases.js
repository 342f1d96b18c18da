import { ALGORITHMS, keepsOrder } from '../../../dist/lib/algorithms/catalogue.js';
import { createTopology } from '../../../dist/lib/algorithms/topology.js';
import { CHUNKED } from './calls.js';
import { simulate } from './simulate.js';

export const EVERY_ALGORITHM = Object.entries(ALGORITHMS).flatMap(([collective, choices]) =>
  Object.entries(choices).map(([name, algorithm]) => ({
    collective,
    name,
    algorithm,
    title: `${name} ${collective}`,
    ordered: keepsOrder(collective, name),
  })),
);

export const topologyOf = (size, hostOf) =>
  createTopology(Array.from({ length: size }, (_, rank) => String(hostOf(rank))));

export const RANKS_PER_HOST = 8;

const SPLITS_ITS_ARRAY =
  /^((ring|halving-doubling|hierarchical) allreduce|direct (allreduce|reduce|.*[sS]can))$/;

/**
 * Simulates the smallest call that leaves no chunk empty, out of place, on hosts of RANKS_PER_HOST.
 * Gives the worst rank's costs, with data as a multiple of the largest buffer.
 */
export function measure({ collective, title, algorithm, ordered }, size) {
  const topology = topologyOf(size, (rank) => Math.floor(rank / RANKS_PER_HOST));
  const count = SPLITS_ITS_ARRAY.test(title) ? size : 1;
  const largest = CHUNKED.includes(collective) ? size : count;
  const call = { collective, topology, count, root: 0 };
  // One slice for each step, so that hops count the algorithm's latency alone.
  const sliceLength = size;
  const costs = simulate(algorithm, call, { seed: size, sliceLength, ordered, inPlace: () => false });
  const most = (key) => Math.max(...costs.map((cost) => cost[key]));
  const perHost = topology.hosts.map((ranks) =>
    ranks.reduce((sum, rank) => sum + costs[rank].sentOffHost, 0),
  );
  return {
    hops: most('hops'),
    messages: most('messages'),
    sent: most('sent') / largest,
    sentPerHost: Math.max(...perHost) / largest,
  };
}
