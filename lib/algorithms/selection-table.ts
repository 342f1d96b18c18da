import type { AlgorithmName } from './catalogue.js';
import type { Collective } from './plan.js';

/** `shared-memory`: every link is. `network`: some link is not. `multi-rank-hosts`: several hosts, and more ranks than hosts. */
export type Layout = 'shared-memory' | 'network' | 'multi-rank-hosts';

/** A row applies when all the conditions that it has hold. Limits are inclusive. */
export interface Row {
  readonly algorithm: AlgorithmName;
  readonly maxBytes?: number;
  /** A limit on the bytes times the number of ranks. */
  readonly maxTotalBytes?: number;
  /** A limit on the bytes divided by the number of ranks. */
  readonly maxChunkBytes?: number;
  readonly maxRanks?: number;
  readonly layout?: Layout;
  readonly crowded?: boolean;
  readonly ordered?: boolean;
}

export type SelectionTable = Readonly<Partial<Record<Collective, readonly Row[]>>>;

const KiB = 1024;

const SCAN: readonly Row[] = [
  { algorithm: 'ring', maxRanks: 2 },
  { algorithm: 'flat', maxRanks: 2 },
  { algorithm: 'recursive-doubling', maxBytes: 16 * KiB },
  { algorithm: 'ring' },
  { algorithm: 'flat', maxTotalBytes: 64 * KiB },
  { algorithm: 'direct' },
];

const GATHER_OR_SCATTER: readonly Row[] = [
  { algorithm: 'direct', maxRanks: 8 },
  { algorithm: 'binomial-tree', maxBytes: 256 * KiB, maxChunkBytes: 2 * KiB },
  { algorithm: 'direct' },
];

/**
 * The first row that applies wins. A row is passed over if its algorithm cannot do the call: keep the rank
 * order, or take unequal counts. Every algorithm that needs scratch has a `maxBytes` or `maxTotalBytes`.
 */
export const SELECTION_TABLE: Required<SelectionTable> = {
  barrier: [{ algorithm: 'dissemination' }],
  allreduce: [
    { algorithm: 'hierarchical-tree', maxBytes: 16 * KiB, layout: 'multi-rank-hosts' },
    { algorithm: 'recursive-doubling', maxBytes: 16 * KiB },
    // Two ranks send as much either way, and a network's latency outweighs reducing everything twice.
    { algorithm: 'recursive-doubling', maxBytes: 512 * KiB, maxRanks: 2, layout: 'network' },
    { algorithm: 'flat', maxTotalBytes: 32 * KiB, maxRanks: 8 },
    { algorithm: 'bruck', maxTotalBytes: 256 * KiB, maxBytes: 2 * KiB },
    { algorithm: 'ring', maxRanks: 2 },
    { algorithm: 'direct', maxRanks: 8, layout: 'shared-memory', crowded: true },
    { algorithm: 'halving-doubling', maxChunkBytes: 16 * KiB },
    { algorithm: 'hierarchical', layout: 'multi-rank-hosts' },
    { algorithm: 'ring' },
    { algorithm: 'direct' },
  ],
  broadcast: [
    { algorithm: 'direct', maxRanks: 4, layout: 'shared-memory' },
    { algorithm: 'hierarchical-tree', maxBytes: 64 * KiB, layout: 'multi-rank-hosts' },
    { algorithm: 'hierarchical-tree', maxChunkBytes: 2 * KiB, layout: 'multi-rank-hosts' },
    { algorithm: 'hierarchical', layout: 'multi-rank-hosts' },
    { algorithm: 'binomial-tree', maxChunkBytes: 16 * KiB },
    { algorithm: 'ring' },
  ],
  reduce: [
    { algorithm: 'flat', maxRanks: 2 },
    { algorithm: 'binomial-tree', maxChunkBytes: 16 * KiB },
    { algorithm: 'flat', maxBytes: 16 * KiB },
    { algorithm: 'direct', layout: 'shared-memory' },
    { algorithm: 'ring' },
    { algorithm: 'direct' },
  ],
  scan: SCAN,
  exclusiveScan: SCAN,
  allgather: [
    { algorithm: 'direct', maxRanks: 4, layout: 'shared-memory' },
    { algorithm: 'bruck', maxChunkBytes: 16 * KiB },
    { algorithm: 'ring' },
  ],
  reduceScatter: [
    { algorithm: 'direct', maxRanks: 4, maxBytes: 64 * KiB },
    { algorithm: 'direct', maxRanks: 4, layout: 'shared-memory' },
    { algorithm: 'bruck', maxBytes: 256 * KiB, maxChunkBytes: 4 * KiB },
    { algorithm: 'direct', layout: 'shared-memory' },
    { algorithm: 'ring' },
    { algorithm: 'direct' },
  ],
  alltoall: [
    { algorithm: 'direct', maxRanks: 8 },
    { algorithm: 'bruck', maxBytes: 256 * KiB, maxChunkBytes: 256 },
    { algorithm: 'direct' },
  ],
  gather: GATHER_OR_SCATTER,
  scatter: GATHER_OR_SCATTER,
};
