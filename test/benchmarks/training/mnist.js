// Times the training of MNIST on one rank and on several, in turn.
//
//   node test/benchmarks/training/mnist.js [--ranks 2] [--rounds 3] [--batch 128] [--steps 640]
import { parseArgs } from 'node:util';

import { reportsOf } from '../../support/job.js';
import { median } from '../../support/median.js';

const defaults = Object.entries({ ranks: '2', rounds: '3', batch: '128', steps: '640' });
const { values } = parseArgs({
  options: Object.fromEntries(defaults.map(([name, value]) => [name, { type: 'string', default: value }])),
});
const [ranks, rounds, batch, steps] = defaults.map(([name]) => Number(values[name]));

const contestants = [
  { ranks: 1, batchSize: batch, speeds: [] },
  { ranks, batchSize: batch, speeds: [] },
  { ranks, batchSize: Math.ceil(batch / ranks), speeds: [] },
  // The limit of these cores: ranks that never communicate.
  { ranks, batchSize: batch, apart: true, speeds: [] },
];
for (let round = 0; round < rounds; round++) {
  for (const { ranks, batchSize, apart, speeds } of contestants) {
    const args = [JSON.stringify({ batchSize, apart, steps })];
    speeds.push((await reportsOf(new URL('mnist-rank.js', import.meta.url), { ranks, args }))[0]);
  }
}

// V8 compiles tfjs during the first few hundred steps. One rank has a spare core for that, and several do not.
const firstHalf = (epochs) => epochs.slice(0, epochs.length / 2);
const secondHalf = (epochs) => epochs.slice(epochs.length / 2);
const speedOf = ({ speeds }, half) => median(speeds.flatMap(half));
const ratioOf = (contestant, half) =>
  `${(speedOf(contestant, half) / speedOf(contestants[0], half)).toFixed(2)}x`;
console.table(
  contestants.map((contestant) => ({
    ranks: contestant.apart ? `${contestant.ranks}, apart` : contestant.ranks,
    'batch per rank': contestant.batchSize,
    'samples/s, second half': Math.round(speedOf(contestant, secondHalf)),
    'by round': contestant.speeds.map((epochs) => Math.round(median(secondHalf(epochs)))).join(' '),
    'against one rank': ratioOf(contestant, secondHalf),
    'in the first half': ratioOf(contestant, firstHalf),
  })),
);
