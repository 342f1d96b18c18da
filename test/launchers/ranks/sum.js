// A whole job, whatever started it. With the argument `lose`, the last rank then dies and the others report that.
import { setTimeout as sleep } from 'node:timers/promises';
import { isMainThread, Worker } from 'node:worker_threads';

import { init } from '../../../dist/lib/index.js';
import { report } from '../../support/report.js';

const mode = process.argv[2];

if (mode === 'worker' && isMainThread) {
  new Worker(import.meta.filename);
} else {
  const comm = await init();
  const { rank, size } = comm;
  const small = comm.allreduceSync(Int32Array.of(rank + 1));
  const large = await comm.allreduce(new Float64Array(100_000).fill(rank + 1));
  const outcome = { size, sums: [...new Set([...small, ...large])] };
  if (mode === 'lose') {
    // Every rank has its result before the last one goes.
    if (rank === size - 1) {
      for (let peer = 0; peer < rank; peer++) await comm.recv(small, peer);
      process.kill(process.pid, 'SIGKILL');
    }
    const lose = async () => [await comm.send(small, size - 1), await comm.barrier()];
    const { code, ranks } = await lose().catch((error) => error);
    // Long enough for a launcher to end the job, if it were going to.
    await sleep(1500);
    outcome.lost = { code, ranks };
  }
  report(outcome, rank);
  await comm.close();
}
