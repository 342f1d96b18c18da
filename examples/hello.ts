// Runs an allreduce and a broadcast, checks them, and prints their bandwidth.
//
//   npx ringwire run -n 4 dist/examples/hello.js
//   srun --mpi=pmi2 -n 4 node dist/examples/hello.js
//   mpiexec -n 4 node dist/examples/hello.js
import { init } from 'ringwire';

const REPEATS = 10;

const comm = await init();
const { rank, size } = comm;
const data = new Float32Array(2 ** 22);

async function measure(name: string, expected: number, call: () => Promise<unknown>): Promise<void> {
  let best = Infinity;
  for (let repeat = 0; repeat < REPEATS; repeat++) {
    data.fill(rank + 1);
    await comm.barrier();
    const start = performance.now();
    await call();
    const [slowest] = await comm.allreduce(Float64Array.of(performance.now() - start), { op: 'max' });
    best = Math.min(best, slowest);
  }
  const wrong = data.findIndex((value) => value !== expected);
  if (wrong >= 0) throw new Error(`${name}: rank ${rank} has ${data[wrong]} at ${wrong}, not ${expected}`);
  await comm.barrier();
  const speed = `${best.toFixed(2)} ms, ${(data.byteLength / best / 1e6).toFixed(2)} GB/s`;
  if (rank === 0) console.log(`${name} of ${data.byteLength / 2 ** 20} MiB: correct on every rank, ${speed}`);
}

if (rank === 0) console.log(size === 1 ? '1 rank' : `${size} ranks, over ${comm.transportTo(size - 1)}`);
await measure('allreduce', (size * (size + 1)) / 2, () => comm.allreduce(data));
await measure('broadcast', 1, () => comm.broadcast(data, { root: 0 }));
await comm.close();
