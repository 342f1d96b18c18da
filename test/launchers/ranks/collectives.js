// Repeats the calls of collectives.c, and reports which results differ from the bytes that it recorded.
import { readFileSync } from 'node:fs';

import { init } from '../../../dist/lib/index.js';
import { report } from '../../support/report.js';

const comm = await init();
const { rank, size } = comm;
const input = readFileSync(`${process.argv[2]}/input-${rank}`);
const records = readFileSync(`${process.argv[2]}/mpich-${rank}`);

function callsOf(Type, op, unit) {
  const root = size - 2;
  const spread = (step, start) => Array.from({ length: size }, (_, i) => ((start + step * i) % 4) * unit);
  const sum = (list) => list.reduce((a, b) => a + b);
  const data = (count) => new Type(Uint8Array.from(input.subarray(0, count * Type.BYTES_PER_ELEMENT)).buffer);
  const counts = spread(1, 3);
  const [sendCounts, recvCounts] = [spread(2, rank), spread(1, 2 * rank)];
  const onlyIf = (defined, result) => (defined ? result : undefined);
  return {
    allreduce: () => comm.allreduceSync(data(unit), { op }),
    reduce: () => onlyIf(rank === root, comm.reduceSync(data(unit), { op, root })),
    scan: () => comm.scanSync(data(unit), { op }),
    exscan: () => onlyIf(rank > 0, comm.scanSync(data(unit), { op, exclusive: true })),
    reduceScatter: () => comm.reduceScatterSync(data(unit * size), { op }),
    reduceScatterv: () => comm.reduceScatterSync(data(sum(counts)), { op, counts }),
    broadcast: () => comm.broadcastSync(data(unit), { root }),
    allgather: () => comm.allgatherSync(data(unit)),
    allgatherv: () => comm.allgatherSync(data(counts[rank]), { counts }),
    gather: () => comm.gatherSync(data(unit), { root }),
    gatherv: () => comm.gatherSync(data(counts[rank]), { root, counts }),
    scatter: () => comm.scatterSync(data(rank === root ? unit * size : unit), { root }),
    scatterv: () => comm.scatterSync(data(rank === root ? sum(counts) : counts[rank]), { root, counts }),
    alltoall: () => comm.alltoallSync(data(unit * size)),
    alltoallv: () => comm.alltoallSync(data(sum(sendCounts)), { sendCounts, recvCounts }),
  };
}

const different = [];
let cases = 0;
for (let at = 0; at < records.length; cases++) {
  const space = records.indexOf(' ', at);
  const name = records.toString('latin1', at, space);
  at = space + 5 + records.readInt32LE(space + 1);
  const [call, op, type, unit] = name.split('/');
  const result = callsOf(globalThis[`${type}Array`], op, Number(unit))[call]() ?? Buffer.of();
  const bytes = Buffer.from(result.buffer, result.byteOffset, result.byteLength);
  if (!bytes.equals(records.subarray(space + 5, at))) different.push(name);
}
report({ cases, different });
await comm.close();
