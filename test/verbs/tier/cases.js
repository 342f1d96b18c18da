// The verbs tier. It runs wherever there is an RDMA device.
import assert from 'node:assert/strict';

import {
  arithmeticRounds,
  assertConformed,
  boundaryRounds,
  forcedAlgorithmRounds,
  randomRounds,
  RANK_SCRIPT,
} from '../../conformance/suite.js';
import { assertFabricsApplied, useFabrics } from '../../fabric/on-verbs.js';
import { assertSucceeded, CLI, runCommand, runJob, startJob } from '../../support/job.js';
import { SCENARIO_SCRIPT } from '../../support/scenario.js';
import { EMULATED, packetsSent } from './network.js';
import { EMULATED_SCENARIOS, SCENARIOS, SOAK_SCENARIOS } from './scenarios.js';

const CABLED_RANK = new URL('cabled-rank.js', import.meta.url);
const OPTIONS = { env: { RINGWIRE_TRANSPORT: 'verbs' }, timeoutMs: 600_000 };
/** Some adapters count only whole writes on their own loopback. */
const BYTES_PER_COUNT = EMULATED ? 4096 : 256 * 1024;

const withSettings = (rounds, settings) =>
  rounds.map((round) => ({ ...round, settings: { ...round.settings, ...settings } }));

/** Returns how many packets each device sent. */
async function conform(ranks, rounds, transports = ['verbs']) {
  const before = packetsSent();
  const args = [RANK_SCRIPT.href, JSON.stringify(rounds)];
  const { reports } = assertSucceeded(await runJob(CABLED_RANK, { ...OPTIONS, ranks, args }));
  assertConformed(reports, rounds, ranks, transports);
  const packets = Object.entries(packetsSent()).map(([device, count]) => count - before[device]);
  const bytes = reports
    .flat()
    .filter((round) => !round.transports.includes('shm'))
    .reduce((sum, { bytesSent }) => sum + bytesSent, 0);
  assert.ok(
    packets.reduce((sum, count) => sum + count) >= bytes / BYTES_PER_COUNT,
    `${packets} packets for ${bytes} bytes`,
  );
  return packets;
}

/** A job plays the scenarios from the first that is asked for. After a failure, another takes up the rest. */
function shareOneJob(titles) {
  let job;
  const args = [new URL('scenarios-rank.js', import.meta.url).href];
  const run = async (title, index) => {
    const env = { ...OPTIONS.env, SCENARIOS: JSON.stringify(titles.slice(index)) };
    const current = job ?? startJob(CABLED_RANK, { ...OPTIONS, args, env });
    job = undefined;
    await current.until(({ allReports }) => [0, 1].every((rank) => allReports[rank]?.includes(title)));
    if (index === titles.length - 1) assertSucceeded(await current.done);
    else job = current;
  };
  return Object.fromEntries(titles.map((title, index) => [title, () => run(title, index)]));
}

async function stoppedAndKilled(_, { assert, failureOf, init, sleep }) {
  const comm = await init({ sliceSize: 16384, algorithm: 'ring' });
  const [second, third] = [await comm.split(0), await comm.split(0)];
  const [, pid] = await comm.allgatherObject(process.pid);
  const data = comm.alloc(Int32Array, 2 ** 18);
  const signal = (name) => comm.rank === 0 && process.kill(pid, name);

  const call = comm.allreduce(data.fill(1));
  signal('SIGSTOP');
  await sleep(1000);
  signal('SIGCONT');
  assert.ok((await call).every((value) => value === 3));

  // Rank 1 wakes with addresses in hand, and must not write to an array whose call has been rejected.
  await second.barrier();
  await comm.barrier();
  if (comm.rank === 1) await sleep(500).then(() => process.kill(pid, 'SIGSTOP'));
  const late = await failureOf(async () => {
    await second.broadcast(data.fill(comm.rank), { root: 1, timeoutMs: 2500 });
    await second.barrier();
  });
  data.fill(7);
  await sleep(500);
  signal('SIGCONT');
  await comm.barrier();
  assert.ok(data.every((value) => value === 7));

  if (comm.rank === 1) setTimeout(() => process.kill(pid, 'SIGKILL'), 200);
  const lost = await failureOf(async () => {
    for (;;) await third.allreduce(data);
  });
  return [late, lost];
}

const scenarioArguments = (play) => [SCENARIO_SCRIPT.href, String(play), JSON.stringify({ settings: null })];

/** By title. `emulated` adds those that need the test machine, and `long` those that are too slow for it in CI. */
export function verbsCases({ emulated, long }) {
  const cases = {
    async 'conforms on 2 ranks with 1 and 4 queue pairs, and on two rails'() {
      const rounds = [boundaryRounds[1], ...randomRounds(1, 3)];
      const packets = await conform(2, [
        ...withSettings(rounds, { rails: 1, queuePairs: 1 }),
        ...withSettings(rounds, { rails: 1, queuePairs: 4, inlineSize: 0 }),
        ...withSettings([...rounds, boundaryRounds[0]], { rails: 2 }),
      ]);
      if (emulated)
        assert.ok(packets.length === 4 && packets.every((count) => count > 1000), `${packets} packets`);
    },

    async 'conforms on 4 ranks: with a store smaller than the number of peers, and beside shared memory'() {
      const [tiny, lent] = randomRounds(4, 2);
      const rounds = [
        ...withSettings([boundaryRounds[1]], { rails: 1 }),
        ...withSettings([tiny], { rails: 1, queuePairs: 1, maxEndpoints: 2, endpointStore: 'fifo' }),
        ...withSettings([lent], { rails: 2, queuePairs: 1, maxEndpoints: 2 }),
        ...withSettings([{ ...lent, settings: {} }], {
          transport: 'auto',
          algorithm: 'hierarchical',
          sliceSize: 4096,
        }),
      ];
      await conform(
        4,
        rounds.map((round) => ({ ...round, hosts: 2 })),
        ['shm', 'verbs'],
      );
    },

    ...shareOneJob(
      Object.keys({
        ...SCENARIOS,
        ...(emulated && EMULATED_SCENARIOS),
        ...(emulated && long && SOAK_SCENARIOS),
      }),
    ),

    async 'a stopped rank is waited for, or named at the deadline, and a killed one is named'() {
      const flags = ['--on-failure', 'continue'];
      const args = scenarioArguments(stoppedAndKilled);
      const { reports, stderr } = await runJob(CABLED_RANK, { ...OPTIONS, ranks: 3, flags, args });
      for (const rank of [0, 2]) {
        const blamed = reports[rank]?.map(({ code, ranks }) => `${code} ${ranks}`);
        assert.deepEqual(
          blamed,
          ['ERR_TIMEOUT 1', 'ERR_PEER_LOST 1'],
          JSON.stringify(reports[rank]) + stderr,
        );
      }
    },
  };

  if (emulated) {
    cases['a virtual fabric sets the key and the MTU, and refuses limited members'] = async () =>
      assertFabricsApplied(await runJob(CABLED_RANK, { ...OPTIONS, args: scenarioArguments(useFabrics) }));
    cases['a low limit on locked memory gives the limit, the need and the remedy'] = async () => {
      const limited = ['prlimit', '--memlock=65536', 'setpriv', '--bounding-set=-ipc_lock'];
      const args = scenarioArguments((_, { failureOf, init }) => failureOf(init));
      const command = [...limited, process.execPath, CLI, 'run', '-n', 2, CABLED_RANK, ...args];
      for (const { code, message } of assertSucceeded(await runCommand(command, OPTIONS)).reports) {
        assert.equal(code, 'ERR_TRANSPORT');
        assert.match(
          message,
          /limit on locked memory is 64 KiB, and this rank needs at least \d{4,} KiB: .*ulimit -l/,
        );
      }
    };
  }
  if (long) {
    cases['conforms with progress on a thread'] = () =>
      conform(2, withSettings(randomRounds(2, 6), { progress: 'thread' }));
  }
  for (const ranks of long ? [2, 3, 5, 6, 7, 8, 16] : []) {
    cases[`conforms on ${ranks} ranks, at length`] = () =>
      conform(ranks, [
        ...[...boundaryRounds, ...randomRounds(ranks, Math.ceil(16 / ranks))],
        ...(ranks === 3 ? [...arithmeticRounds, ...forcedAlgorithmRounds(ranks, 4)] : []),
      ]);
  }
  return cases;
}
