import { RingwireError } from '../errors.js';
import { ALGORITHM_NAMES, handles, keepsOrder, type AlgorithmName } from './catalogue.js';
import type { Collective, Topology } from './plan.js';
import { SELECTION_TABLE, type Layout, type Row, type SelectionTable } from './selection-table.js';

export { ALGORITHM_NAMES, ALGORITHMS, type AlgorithmName } from './catalogue.js';

/** What the choice may depend on. All of it is the same on every rank. */
export interface Situation {
  /** The size of a rank's largest buffer; 0 for an alltoall with counts. */
  readonly bytes: number;
  readonly topology: Topology;
  /** Every link is shared memory. */
  readonly sharedMemory: boolean;
  /** Ranks outnumber cores on some host. */
  readonly crowded: boolean;
  /** The reduction must fold raw values in rank order: `reproducible`, or a 16-bit float. */
  readonly ordered: boolean;
  /** The call gave `counts`. */
  readonly uneven: boolean;
  readonly forced: AlgorithmName | undefined;
}

function hasLayout(layout: Layout, { sharedMemory, topology: { hosts, size } }: Situation): boolean {
  if (layout === 'multi-rank-hosts') return hosts.length > 1 && size > hosts.length;
  return sharedMemory === (layout === 'shared-memory');
}

function applies(row: Row, situation: Situation): boolean {
  const { bytes, crowded, ordered } = situation;
  const { size } = situation.topology;
  return (
    bytes <= (row.maxBytes ?? Infinity) &&
    bytes * size <= (row.maxTotalBytes ?? Infinity) &&
    bytes / size <= (row.maxChunkBytes ?? Infinity) &&
    size <= (row.maxRanks ?? Infinity) &&
    crowded === (row.crowded ?? crowded) &&
    ordered === (row.ordered ?? ordered) &&
    (row.layout === undefined || hasLayout(row.layout, situation))
  );
}

/** A forced algorithm applies to the calls that have it. Rows of `tuned` come before the table's own. */
export function selectAlgorithm(
  collective: Collective,
  situation: Situation,
  tuned: SelectionTable = {},
): AlgorithmName {
  const { forced, ordered, uneven } = situation;
  const isAble = (name: AlgorithmName): boolean =>
    handles(collective, name, uneven) && (!ordered || keepsOrder(collective, name));

  if (forced !== undefined && handles(collective, forced, uneven)) {
    if (isAble(forced)) return forced;
    throw new RingwireError(
      'ERR_CONFIG',
      `The ${forced} ${collective} passes partial results between ranks, but \`reproducible\` and 16-bit ` +
        `floats need one rank to fold the raw values in rank order. Leave \`algorithm\` (RINGWIRE_ALGORITHM) ` +
        `unset, or set it to ${ALGORITHM_NAMES.filter(isAble).join(' or ')}.`,
    );
  }
  const rows = [...(tuned[collective] ?? []), ...SELECTION_TABLE[collective]];
  const row = rows.find((candidate) => isAble(candidate.algorithm) && applies(candidate, situation));
  if (!row) throw new Error(`The selection table has no row for this ${collective}`);
  return row.algorithm;
}
