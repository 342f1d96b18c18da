import assert from 'node:assert/strict';

import { isQuorum } from '../../dist/lib/control/quorum.js';
import { resultsOf, runScenario } from '../support/scenario.js';

/** The ranks in `input.victims` die, and the others shrink until an allgather works. */
async function dieAndShrink(world, { failureOf, input, sleep }) {
  const die = () => process.kill(process.pid, 'SIGKILL');
  await world.barrier();
  if (input.victims.includes(world.rank)) await sleep(150).then(die);
  await failureOf(() => world.recv(new Int8Array(1), input.victims[0]));
  await sleep(100);
  if (world.rank === input.late) await sleep(300);
  if (world.rank === input.coordinator) setTimeout(die, 100);
  try {
    const comm = world.rank % 2 ? world.shrinkSync() : await world.shrink();
    return { former: comm.formerRanks, gathered: await comm.allgather(Int8Array.of(world.rank)) };
  } catch (error) {
    return error;
  }
}

describe('shrink()', () => {
  const CASES = {
    'rank 0 has died': [{ ranks: 4, input: { victims: [0] } }, [1, 2, 3]],
    'half have died, but not rank 0': [
      { ranks: 4, input: { victims: [1, 2] }, settings: { transport: 'tcp' } },
      [0, 3],
    ],
    'the coordinator dies while it waits for a busy rank': [
      { ranks: 5, input: { victims: [2], coordinator: 0, late: 3 }, settings: { progress: 'thread' } },
      [1, 3, 4],
    ],
    "most have died, with quorum 'survivors'": [
      { ranks: 3, input: { victims: [0, 1] }, settings: { quorum: 'survivors' } },
      [2],
    ],
  };
  for (const [when, [options, survivors]] of Object.entries(CASES)) {
    it(`gives the survivors in their old order when ${when}`, async () => {
      const { reports, stderr } = await runScenario(options, dieAndShrink);
      for (const rank of survivors)
        assert.deepEqual(reports[rank], { former: survivors, gathered: survivors }, stderr);
    });
  }

  it('refuses half without rank 0, and says why', async () => {
    const { reports } = await runScenario({ ranks: 2, input: { victims: [0] } }, dieAndShrink);
    assert.deepEqual([reports[1].code, reports[1].ranks], ['ERR_PEER_LOST', [0]]);
    assert.match(reports[1].message, /without rank 0: that leaves 1 of 2 ranks, and it takes a majority/);
  });

  it('keeps every rank when none has died, and gives one successor', async () => {
    const sizes = await resultsOf({ ranks: 3 }, async (world, { assert, failureOf }) => {
      if (world.rank === 1) world.abort('on purpose');
      assert.equal((await failureOf(() => world.barrier())).code, 'ERR_ABORTED');
      const retried = await world.shrink();
      assert.equal(await world.shrink(), retried);
      const healthy = await retried.shrink();
      await assert.rejects(healthy.shrink({ timeout: 1 }), /no option timeout/);
      return healthy.allreduceSync(Int8Array.of(1))[0];
    });
    assert.deepEqual(sizes, [3, 3, 3]);
  });

  for (const [how, input] of [
    ['stopped', 'stop'],
    ['too late', 'busy'],
  ]) {
    it(`leaves out a rank 0 that is ${how}, and tells it so`, async () => {
      const results = await resultsOf({ ranks: 3, input }, async (world, { failureOf, input, stayBusy }) => {
        const [pid] = world.allgatherObjectSync(process.pid);
        await failureOf(() => world.recv(new Int8Array(1), world.rank, { timeoutMs: 100 }));
        if (world.rank === 0) {
          if (input === 'stop') process.kill(pid, 'SIGSTOP');
          else stayBusy(2000);
          return failureOf(() => world.shrink());
        }
        const comm = await world.shrink({ timeoutMs: 700 });
        await comm.barrier();
        if (input === 'stop') process.kill(pid, 'SIGCONT');
        return comm.formerRanks;
      });
      assert.deepEqual(results.slice(1), [
        [1, 2],
        [1, 2],
      ]);
      assert.deepEqual([results[0].code, results[0].ranks], ['ERR_PEER_LOST', [0]]);
      assert.match(results[0].message, /Rank 0 was left out/);
    });
  }

  it('keeps a rank that called in time, but is slow to notice that the wait for another is over', async () => {
    const results = await resultsOf({ ranks: 4 }, async (world, { failureOf, stayBusy }) => {
      await world.barrier();
      if (world.rank === 3) return stayBusy(3000) ?? (await failureOf(() => world.shrink())).ranks;
      if (world.rank === 2) setTimeout(stayBusy, 900, 500);
      return (await world.shrink({ timeoutMs: 1000 })).formerRanks;
    });
    assert.deepEqual(results, [...Array(3).fill([0, 1, 2]), [3]]);
  });

  for (const call of ['shrink', 'shrinkSync']) {
    it(`fails in ${call}() on a rank whose control thread has ended`, async () => {
      async function play(_, { failureOf, init, input }) {
        const workers = [];
        process.on('worker', (worker) => workers.push(worker));
        const comm = await init();
        if (comm.rank === 0) return failureOf(() => comm.recvObject(1));
        comm.abort();
        void workers[0].terminate();
        return failureOf(() => comm[input]());
      }
      const { reports } = await runScenario({ settings: null, input: call, timeoutMs: 15_000 }, play);
      assert.match(reports[1].message, /control thread has ended/);
    });
  }

  it('never lets two separate sets of ranks both go on', () => {
    for (let size = 1; size <= 8; size++) {
      const ranksOf = (bits) =>
        Array.from({ length: size }, (_, rank) => rank).filter((rank) => (bits >> rank) & 1);
      for (let bits = 0; bits < 2 ** size; bits++) {
        for (const rule of ['majority', 'survivors']) {
          const going = [bits, ~bits].filter((side) => isQuorum(rule, size, ranksOf(side), () => false));
          assert.equal(going.length, 1);
        }
      }
    }
  });
});
