import { handles } from '../../dist/lib/algorithms/catalogue.js';
import { LINK_CAPACITY, WINDOW } from '../../dist/lib/algorithms/plan.js';
import { CHUNKED } from './simulator/calls.js';
import { EVERY_ALGORITHM, topologyOf } from './simulator/cases.js';
import { simulate } from './simulator/simulate.js';
import { createRandom } from './simulator/values.js';

const LAYOUTS = [
  () => 0,
  (rank) => rank,
  (rank) => rank >> 2,
  (rank) => rank % 3,
  (rank, random) => random(4),
  (rank, random) => (rank === 1 ? 'lonely' : random(2)),
];

/** Enough one-element slices to fill a link and need several rounds. */
const DEEP = LINK_CAPACITY + WINDOW + 1;

function randomCall({ collective, name }, size, longestChunk, seed) {
  const random = createRandom(seed);
  const layout = LAYOUTS[seed % LAYOUTS.length];
  const topology = topologyOf(size, (rank) => layout(rank, random));
  const call = { collective, topology, root: random(size) };
  if (!CHUNKED.includes(collective)) {
    const longest = longestChunk * (name === 'flat' || name === 'bruck' ? 1 : size);
    return { ...call, count: [0, random(size + 1), longest][random(8)] ?? random(longest) };
  }
  const length = () => (random(4) === 0 ? 0 : 1 + random(longestChunk));
  if (random(2) === 0 || !handles(collective, name, true)) return { ...call, count: length() };
  const lengths = () => Array.from({ length: size }, length);
  if (collective !== 'alltoall') return { ...call, count: 0, counts: lengths() };
  return { ...call, count: 0, matrix: Array.from({ length: size }, lengths) };
}

function check(entry, size, longestChunk, sliceLength, seed) {
  const call = randomCall(entry, size, longestChunk, seed);
  try {
    simulate(entry.algorithm, call, { seed, sliceLength, ordered: entry.ordered });
  } catch (cause) {
    throw new Error(`${size} ranks, seed ${seed}: ${cause.message}`, { cause });
  }
}

describe('a simulated plan gives the right result without deadlock', () => {
  for (const entry of EVERY_ALGORITHM) {
    it(`${entry.title}, for 1 to 64 ranks`, () => {
      let seed = 1;
      for (let size = 1; size <= 64; size++) {
        const runs = size <= 8 ? 8 * LAYOUTS.length : size <= 17 ? LAYOUTS.length : 2;
        for (let run = 0; run < runs; run++) check(entry, size, DEEP, size <= 17 ? 1 : 4, seed++);
      }
    });
  }

  it('the barrier, whichever rank comes last', () => {
    const { algorithm, collective } = EVERY_ALGORITHM.find((entry) => entry.collective === 'barrier');
    for (let size = 2; size <= 33; size++) {
      const call = { collective, topology: topologyOf(size, (rank) => rank % 3), count: 0, root: 0 };
      for (let latecomer = 0; latecomer < size; latecomer++) simulate(algorithm, call, { latecomer });
    }
  });
});
