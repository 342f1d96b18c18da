// Times a large allreduce on one rail, in turn with perftest's ib_write_bw on the same two ports:
//
//   test/tools/rdma-vm node dist/launch/cli.js run -n 2 test/verbs/bandwidth.js
//
// On two ranks an allreduce sends its array's length each way, so it is set beside half of a bidirectional run.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';

import { init } from 'ringwire';

import { SLOTS } from '../../dist/lib/transports/verbs/layout.js';
import { surveyPorts } from '../../dist/lib/transports/verbs/probe.js';
import { devicesOf } from './tier/network.js';

const [BYTES, SLICE_BYTES, CALLS, ROUNDS] = [16 * 2 ** 20, 256 * 1024, 2, 5];
/** On port 18515. */
const PERFTEST_LISTENS = /:4853 0+:0+ 0A /;

const devices = devicesOf(Number(process.env.PMI_RANK)) || undefined;
const comm = await init({ transport: 'verbs', devices, rails: 1, sliceSize: SLICE_BYTES });
const [{ device, port, gid }] = surveyPorts(comm.settings).chosen;

async function perftest() {
  const where = ['-d', device, '-i', port, '-x', gid.index];
  const what = [
    '-q',
    comm.settings.queuePairs,
    '-s',
    SLICE_BYTES,
    '-n',
    (CALLS * BYTES) / SLICE_BYTES / comm.settings.queuePairs,
  ];
  // As patient as ringwire, and with no more in flight.
  const how = ['-u', comm.settings.ackTimeout, '-t', SLOTS / comm.settings.queuePairs];
  const run = (...server) =>
    promisify(execFile)('ib_write_bw', ['-b', '-F', '--report_gbits', ...where, ...what, ...how, ...server]);
  const served = comm.rank === 0 ? run() : undefined;
  while (served && !PERFTEST_LISTENS.test(readFileSync('/proc/net/tcp', 'latin1'))) await sleep(100);
  await comm.barrier();
  const { stdout } = await (served ?? run(comm.hostOf(0)));
  const gigabits = new RegExp(`^ *${SLICE_BYTES} +\\d+ +[\\d.]+ +([\\d.]+)`, 'm').exec(stdout)[1];
  return (Number(gigabits) * 1e9) / 8 / 2;
}

function allreduce(data) {
  data.fill(1);
  comm.barrierSync();
  const start = performance.now();
  for (let call = 0; call < CALLS; call++) comm.allreduceSync(data);
  const seconds = (performance.now() - start) / 1000;
  assert.ok(data.every((value) => value === 2 ** CALLS));
  return (CALLS * BYTES) / seconds;
}

const arrays = { 'alloc()': comm.alloc(Int32Array, BYTES / 4), plain: new Int32Array(BYTES / 4) };
const runs = { ib_write_bw: [] };
for (const data of Object.values(arrays)) allreduce(data);
for (let round = 0; round < ROUNDS; round++) {
  runs.ib_write_bw.push(await perftest());
  for (const [name, data] of Object.entries(arrays))
    (runs[`allreduce, ${name}`] ??= []).push(allreduce(data));
}

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const megabytes = (rate) => Math.round(rate / 1e6);
for (const [name, rates] of comm.rank === 0 ? Object.entries(runs) : []) {
  const share = Math.round((100 * median(rates)) / median(runs.ib_write_bw));
  const range = `${megabytes(Math.min(...rates))} to ${megabytes(Math.max(...rates))}`;
  console.log(`${name.padEnd(20)} ${megabytes(median(rates))} MB/s each way (${range}), ${share}%`);
}
