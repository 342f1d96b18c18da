// Times the training of MNIST on one rank and on several, in turn.
//
//   node test/benchmarks/training/mnist.js [--ranks 2] [--rounds 3] [--batch 128]
import { parseArgs } from 'node:util';

import { reportsOf } from '../../support/job.js';
import { median } from '../../support/median.js';

const defaults = Object.entries({ ranks: '2', rounds: '3', batch: '128' });
const { values } = parseArgs({
  options: Object.fromEntries(defaults.map(([name, value]) => [name, { type: 'string', default: value }])),
});
const [ranks, rounds, batch] = [values.ranks, values.rounds, values.batch].map(Number);

const contestants = [
  { ranks: 1, batchSize: batch, speeds: [] },
  { ranks, batchSize: batch, speeds: [] },
  { ranks, batchSize: Math.ceil(batch / ranks), speeds: [] },
  // The limit of these cores: ranks that never communicate.
  { ranks, batchSize: batch, apart: true, speeds: [] },
];
for (let round = 0; round < rounds; round++) {
  for (const { ranks, batchSize, apart, speeds } of contestants) {
    const args = [JSON.stringify({ batchSize, apart, epochs: 3 })];
    speeds.push((await reportsOf(new URL('mnist-rank.js', import.meta.url), { ranks, args }))[0]);
  }
}
console.table(
  contestants.map(({ ranks, batchSize, apart, speeds }) => ({
    ranks: apart ? `${ranks}, apart` : ranks,
    'batch per rank': batchSize,
    'median samples/s': Math.round(median(speeds.flat())),
    'by round': speeds.map((round) => Math.round(median(round))).join(' '),
    'against one rank': `${(median(speeds.flat()) / median(contestants[0].speeds.flat())).toFixed(2)}x`,
  })),
);
