// Starts ranks on the PMI-2 server and the cores that `ringwire run` would give them, and counts what each asks for.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';

import { shareCores } from '../../dist/launch/run/cores.js';
import { PmiServer } from '../../dist/launch/run/pmi-server.js';
import { onCores } from '../../dist/launch/run/rank.js';
import { processes } from '../../dist/lib/native/process.js';
import { pathOf } from '../support/job.js';

const SCRIPT = pathOf(new URL('startup-rank.js', import.meta.url));

async function runRank(pmi, rank, args) {
  const env = { PMI_FD: 3, PMI_RANK: rank, PMI_SIZE: pmi.size, PMI_JOBID: pmi.jobId };
  const stdio = ['ignore', 'pipe', 'inherit', 'pipe'];
  const cores = shareCores(processes.allowedCores(), pmi.size)?.[rank];
  const child = onCores(cores, () =>
    spawn(process.execPath, [SCRIPT, ...args], { env, stdio, timeout: 100_000 }),
  );
  const socket = child.stdio[3];
  let [asked, kvsBytes] = ['', 0];
  pmi.serve(rank, socket);
  socket
    .on('data', (part) => (asked += part))
    .on('end', () => (kvsBytes = asked.length + socket.bytesWritten));
  const [output, [status]] = await Promise.all([text(child.stdout), once(child, 'close')]);
  if (status !== 0) pmi.loseRank(rank, 'failed');
  assert.equal(status, 0, `rank ${rank} failed`);
  return { ...JSON.parse(output), kvsRequests: asked.split('cmd=kvs-').length - 1, kvsBytes };
}

/** `ms` runs from the first spawn until the last rank is ready. */
export async function measureStartup(size, args = []) {
  const pmi = new PmiServer(`ringwire-startup-${process.pid}`, size, () => undefined);
  const startMs = Number(process.hrtime.bigint()) / 1e6;
  const ranks = await Promise.all(Array.from({ length: size }, (_, rank) => runRank(pmi, rank, args)));
  const most = (name) => Math.max(...ranks.map((rank) => rank[name]));
  const mean = (name) => ranks.reduce((sum, rank) => sum + rank[name], 0) / size;
  const counts = ['kvsRequests', 'kvsBytes', 'descriptors'].map((name) => [
    name,
    { mean: mean(name), most: most(name) },
  ]);
  return { ranks, ms: most('readyMs') - startMs, ...Object.fromEntries(counts) };
}
