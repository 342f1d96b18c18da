// An elastic job that checks every result, and runs until SIGHUP. On SIGUSR2 it has one of its links cut.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

// The separate files, and not the bundle, so that the transports below are the ones in use.
import { runElastic } from '../../dist/lib/recovery/index.js';
import { TRANSPORT_TABLE } from '../../dist/lib/transports/index.js';
import { report } from '../support/report.js';

const LENGTHS = [1, 700, 30_000, 300_000];
const BLOCK = 16_384;

const sockets = new Set();
for (const transport of Object.values(TRANSPORT_TABLE)) {
  const { open } = transport;
  transport.open = (socket, ...rest) => {
    const link = open(socket, ...rest);
    const close = link.close.bind(link);
    link.close = () => (sockets.delete(socket), close());
    sockets.add(socket);
    return link;
  };
}

/** Another process shuts the socket down, so that it happens wherever this one is. */
function cutLink(turn) {
  const socket = [...sockets][turn % sockets.size];
  const script = 'new (require("net").Socket)({ fd: 3, readable: false }).end(process.exit)';
  spawn(process.execPath, ['-e', script], { stdio: ['ignore', 'ignore', 'inherit', socket] });
}

function holdings() {
  const targets = readdirSync('/proc/self/fd').flatMap((fd) => {
    try {
      return readlinkSync(`/proc/self/fd/${fd}`);
    } catch {
      return []; // The listing's own descriptor.
    }
  });
  const count = (kind) => targets.filter((target) => target.includes(kind)).length;
  const maps = readFileSync('/proc/self/maps', 'utf8').match(/memfd:ringwire/g)?.length ?? 0;
  return { sockets: count('socket:'), files: count('memfd:'), maps };
}

const state = { total: 0, cuts: 0, marks: new Int32Array(4096) };
const asked = { finish: false, cut: false };
process.on('SIGHUP', () => (asked.finish = true));
process.on('SIGUSR2', () => (asked.cut = true));
const { pid } = process;
const inherited = holdings().sockets;
let epoch;

async function step({ comm, step, finish }) {
  const { rank, size } = comm;
  const data = new Int32Array(LENGTHS[step % LENGTHS.length]).map((_, i) => step + rank + i);
  await (step % 3 ? comm.allreduce(data) : comm.allreduceSync(data));
  assert.ok(
    data.every((sum, i) => sum === size * (step + i) + (size * (size - 1)) / 2),
    'a wrong allreduce',
  );
  state.total += data[0];
  state.marks[step % state.marks.length]++;
  // Each rank in turn keeps all the others waiting on their links to it, so that every cut shows.
  if (step % size === rank) await sleep(5);
  const blocks = await comm.alltoall(new Int32Array(size * BLOCK).fill(step + rank));
  assert.ok(
    blocks.every((value, i) => value === step + Math.floor(i / BLOCK)),
    'a wrong alltoall',
  );
  if (asked.cut) cutLink(state.cuts++);
  asked.cut = false;
  if (asked.finish) finish();
  if (step % 8 === 0 && rank === 0) report({ is: 'progress', epoch, step });
}

try {
  const result = await runElastic({
    state,
    step,
    retries: 10,
    commitEvery: 2,
    async onRestore({ comm }, { by }) {
      const pids = await comm.allgatherObject(pid);
      epoch = await comm.broadcastObject(String(process.hrtime.bigint()));
      if (comm.rank === 0) report({ is: 'resumed', epoch, pids, by });
    },
  });
  await result.comm.close();
  // Sockets close on the control thread, and peers must not leave before they are counted.
  await sleep(200);
  const held = holdings();
  const marks = state.marks.reduce((a, b) => a + b);
  report({
    is: 'finished',
    step: result.step,
    total: state.total,
    marks,
    ...held,
    sockets: held.sockets - inherited,
  });
  await sleep(200);
} catch (error) {
  report({ is: 'failed', pid, error });
  process.exitCode = 1;
}
