// Says when it was ready, and what it then holds after reducing. With the argument `idle` it is only Node.
import { readdirSync } from 'node:fs';

const descriptors = () => readdirSync('/proc/self/fd').length;

const before = descriptors();
const comm = process.argv[2] === 'idle' ? undefined : await (await import('ringwire')).init();
const readyMs = Number(process.hrtime.bigint()) / 1e6;
const sums = [];
for (const length of comm ? [1, 2 ** 19] : []) {
  const data = await comm.allreduce(new Int32Array(length).fill(comm.rank + 1));
  sums.push(...new Set(data));
}
const held = descriptors() - before;
console.log(JSON.stringify({ readyMs, sums, descriptors: held }));
