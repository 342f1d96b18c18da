// An elastic job whose final state shows which steps it has had, and with how many ranks. See elastic.js.
import { setTimeout as sleep } from 'node:timers/promises';

import { runElastic } from 'ringwire/recovery';

import { report } from '../support/report.js';

const { events = [], awaitJoinersAt, finishAtSize, ...options } = JSON.parse(process.argv[2]);
const state = { sums: new Float64Array(50_000), log: { sizes: [] } };
const { sums } = state;
const changes = [];
let founder, firstRank;

const ACTIONS = {
  kill: () => process.kill(process.pid, 'SIGKILL'),
  terminate: () => process.kill(process.pid, 'SIGTERM') && sleep(50),
  abort: ({ comm }) => comm.abort('on purpose'),
  leave: ({ leave }) => leave(),
  throw: () => Promise.reject(new Error('a bad batch')),
};

/** An event is `{ action, rank, step, times, inCommit }`. Only founders act, so that a replacement gets past it. */
async function act(loop, inCommit) {
  for (const event of events) {
    const due = founder && event.step === loop.step && (event.rank ?? firstRank) === firstRank;
    if (!due || Boolean(event.inCommit) !== inCommit || (event.times ??= 1) === 0) continue;
    event.times--;
    await ACTIONS[event.action](loop);
  }
}

let calls = 0;
try {
  const { outcome, step, comm } = await runElastic({
    steps: 10,
    ...options,
    state,
    onRestore({ comm, step }, { by }) {
      founder ??= by.includes('start');
      firstRank ??= comm.rank;
      changes.push({ by, step, rank: comm.rank });
    },
    beforeCommit: (loop) => act(loop, true),
    async step(loop) {
      const { comm, step } = loop;
      calls++;
      while (step === awaitJoinersAt && comm.rank === 0 && comm.waitingJoiners === 0) await sleep(10);
      // The state is changed before the failure too, so that only a rollback can make it right.
      state.log.sizes.push(comm.size);
      await act(loop, false);
      const shares = await comm.allreduce(new Float64Array(sums.length).fill((step + 1) * (comm.rank + 1)));
      for (let i = 0; i < sums.length; i++) sums[i] += shares[i] + i;
      if (comm.size === finishAtSize) loop.finish();
    },
  });
  const evenly = state.sums === sums && sums.every((sum, i) => sum === sums[0] + step * i);
  report({ outcome, step, calls, changes, rank: comm?.rank, sum: sums[0], evenly, sizes: state.log.sizes });
  await comm?.close();
} catch (error) {
  report({ outcome: 'threw', error, changes });
  process.exitCode = 1;
}
