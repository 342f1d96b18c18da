/** Prints the selection table as Markdown. */
import { SELECTION_TABLE } from '../../dist/lib/algorithms/selection-table.js';

const size = (bytes) => (bytes < 1024 ? `${bytes} B` : `${bytes / 1024} KiB`);
const CONDITIONS = {
  maxBytes: (bytes) => `n ≤ ${size(bytes)}`,
  maxTotalBytes: (bytes) => `n·p ≤ ${size(bytes)}`,
  maxChunkBytes: (bytes) => `n/p ≤ ${size(bytes)}`,
  maxRanks: (ranks) => `p ≤ ${ranks}`,
  layout: (layout) => layout.replace(/-(?!rank)/, ' '),
  crowded: (crowded) => (crowded ? 'crowded' : 'not crowded'),
  ordered: (ordered) => (ordered ? 'ordered' : 'not ordered'),
};

const collectivesOf = new Map();
for (const [collective, rows] of Object.entries(SELECTION_TABLE)) {
  collectivesOf.set(rows, [...(collectivesOf.get(rows) ?? []), collective]);
}
console.log('| Collective | When | Algorithm |\n| --- | --- | --- |');
for (const [rows, collectives] of collectivesOf) {
  for (const [index, { algorithm, ...conditions }] of rows.entries()) {
    const when = Object.entries(conditions).map(([key, value]) => CONDITIONS[key](value));
    console.log(
      `| ${index === 0 ? collectives.join(', ') : ''} | ${when.join(', ') || 'any'} | \`${algorithm}\` |`,
    );
  }
}
