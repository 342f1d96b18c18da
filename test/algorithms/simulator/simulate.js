import { NOBODY } from '../../../dist/lib/algorithms/plan.js';
import { canBeInPlace, problemOf, REDUCTIONS, specify } from './calls.js';
import { SimulatedRank } from './rank.js';
import { createRandom, sumOf } from './values.js';

/** Runs `starters` and whoever they wake, in random order and bursts, until nobody can move. */
function runUntilStill(ranks, starters, random) {
  const runnable = starters.filter((rank) => !rank.done);
  const longestBurst = [1, 8, 1000][random(3)];
  const notify = (peer, actor) => {
    if (ranks[peer].waitsFor !== actor) return;
    ranks[peer].waitsFor = NOBODY;
    runnable.push(ranks[peer]);
  };
  const canMove = (rank) => !rank.done && rank.waitsFor === NOBODY;
  while (runnable.length > 0) {
    const index = random(runnable.length);
    const rank = runnable[index];
    for (let burst = 1 + random(longestBurst); burst > 0 && canMove(rank); burst--)
      rank.advance(ranks, notify);
    if (canMove(rank)) continue;
    runnable[index] = runnable.at(-1);
    runnable.pop();
  }
}

function checkOutputs(ranks, expectations, { collective }, ordered) {
  const exact = ordered || !REDUCTIONS.includes(collective);
  const first = ranks[0].output;
  for (const [number, rank] of ranks.entries()) {
    const { output } = rank;
    expectations[number]?.forEach((expected, index) => {
      const actual = output[index];
      if (sumOf(actual) !== sumOf(expected)) rank.fail(`has a wrong result at ${index}`);
      if (exact && actual !== expected) rank.fail(`has a result out of rank order at ${index}`);
      if (collective === 'allreduce' && actual !== first[index]) rank.fail(`differs from rank 0 at ${index}`);
    });
  }
}

/**
 * Runs every rank's plan for a call, and throws if anything is amiss. Returns each rank's cost.
 *
 * `inPlace` and `lends` are functions of a rank; by default the seed makes them hold for no, some or all
 * ranks. The `latecomer` starts only when the others can do no more.
 */
export function simulate(algorithm, call, options = {}) {
  const { size } = call.topology;
  const random = createRandom(options.seed ?? 0);
  const someRanks = (halves) => () => random(2) < halves;
  const { sliceLength = 1, ordered = false, latecomer = random(size) } = options;
  const { inPlace = someRanks(random(3)), lends = someRanks(random(3)) } = options;

  const { inputLength, output } = specify(call);
  const expectations = Array.from({ length: size }, (_, rank) => output(rank));
  const ranks = expectations.map((expected, rank) => {
    const problem = problemOf(call, rank, canBeInPlace(call) && inPlace(rank));
    return new SimulatedRank(problem, algorithm(problem), {
      inputLength: inputLength(rank),
      outputLength: expected?.length,
      sliceLength,
      lends: lends(rank),
      ordered,
    });
  });

  runUntilStill(ranks, ranks.toSpliced(latecomer, 1), random);
  if (call.collective === 'barrier' && size > 1)
    ranks.find((rank) => rank.done)?.fail('left the barrier early');
  runUntilStill(ranks, [ranks[latecomer]], random);

  for (const rank of ranks) {
    if (!rank.done) rank.fail(`is in a deadlock, waiting for rank ${rank.waitsFor}`);
    if (rank.inbox.some(Boolean)) rank.fail('left a slice unread');
  }
  checkOutputs(ranks, expectations, call, ordered);
  return ranks.map((rank) => rank.cost);
}
