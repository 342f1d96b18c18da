// The conformance suite, for any transport.
import assert from 'node:assert/strict';

import { ALGORITHM_NAMES } from '../../dist/lib/algorithms/select.js';
import { reportsOf } from '../support/job.js';

export const RANK_SCRIPT = new URL('rank.js', import.meta.url);

/** Tiny slices make pipelines far deeper than a link's capacity. */
export const boundaryRounds = [
  { check: 'boundaries', settings: { algorithm: 'ring', sliceSize: 8 } },
  { check: 'boundaries', settings: { algorithm: 'ring', sliceSize: 72 } },
];

export const arithmeticRounds = [
  { check: 'arithmetic' },
  { check: 'arithmetic', settings: { reproducible: true, sliceSize: 256 } },
];

/** Slices of 4 KiB and more are lent where the memory allows. */
export function randomRounds(seed, bursts) {
  return [
    { check: 'random', seed, bursts, maxCount: 600, settings: { sliceSize: 40 } },
    {
      check: 'random',
      seed: seed + 100,
      bursts,
      maxCount: 20_000,
      settings: { sliceSize: 4096, reproducible: true },
    },
    { check: 'random', seed: seed + 200, bursts: Math.ceil(bursts / 4), maxCount: 150_000 },
    {
      check: 'repeats',
      seed: seed + 300,
      calls: 4 * bursts,
      maxCount: 10_000,
      settings: { sliceSize: 4096 },
    },
  ];
}

export function forcedAlgorithmRounds(seed, bursts) {
  return ALGORITHM_NAMES.filter((algorithm) => algorithm !== 'dissemination').flatMap((algorithm, index) => [
    { check: 'random', seed: seed + index, bursts, maxCount: 500, settings: { algorithm, sliceSize: 24 } },
    {
      check: 'random',
      seed: seed + index + 50,
      bursts: Math.ceil(bursts / 2),
      maxCount: 15_000,
      settings: { algorithm, sliceSize: 4096 },
    },
    {
      check: 'repeats',
      seed: seed + index + 90,
      calls: 2 * bursts,
      maxCount: 4000,
      settings: { algorithm, sliceSize: 4096 },
    },
  ]);
}

/** Checks that every rank ran every round, over exactly these transports. */
export function assertConformed(reports, rounds, ranks, transports) {
  assert.equal(reports.length, ranks);
  for (const report of reports) {
    assert.equal(report.length, rounds.length);
    assert.ok(report.every(({ checked }) => checked > 0));
  }
  const used = new Set(reports.flat().flatMap((round) => round.transports));
  assert.deepEqual([...used].sort(), ranks === 1 ? [] : transports);
}

export async function conform(transport, ranks, rounds) {
  const env = { RINGWIRE_TRANSPORT: transport };
  const reports = await reportsOf(RANK_SCRIPT, {
    ranks,
    env,
    args: [JSON.stringify(rounds)],
    timeoutMs: 110_000,
  });
  assertConformed(reports, rounds, ranks, transport === 'auto' ? ['shm', 'tcp'] : [transport]);
}
