// Each rank does what its argument says: the first argument is rank 0's, and the last serves all the rest.
import { fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

import { report } from '../../support/report.js';

const rank = Number(process.env.PMI_RANK);
const [act, value] = (process.argv.slice(2)[rank] ?? process.argv.at(-1)).split('=');
const join = async () => (await import('../../../dist/lib/index.js')).init();

const ACTS = {
  describe() {
    const cores = /Cpus_allowed_list:\s*(.*)/.exec(readFileSync('/proc/self/status', 'utf8'))[1];
    report({ args: process.argv.slice(2), cores, input: readFileSync(0, 'utf8'), flags: process.execArgv });
  },
  exit: () => process.exit(Number(value)),
  kill: () => process.kill(process.pid, 'SIGKILL'),
  finishLate: () => sleep(500).then(() => report('finished')),
  async fragments() {
    for (const part of [`rank ${rank} `, 'in ', 'parts\nunfinished']) {
      process.stdout.write(part);
      await sleep(20);
    }
  },
  flood() {
    for (let line = 0; line < Number(value); line++) {
      (line % 2 ? console.error : console.log)(`${rank} ${line} ${'é'.repeat(300)}`);
    }
    process.exit(0);
  },
  bytes: () => process.stdout.write(Buffer.from(Array.from({ length: 256 }, (_, byte) => byte))),
  stubborn() {
    for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => undefined);
    report([process.pid, spawn('sh', ['-c', 'trap "" INT TERM; exec sleep 100']).pid]);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  },
  daemon() {
    // Silent on one stream, and never for long on the other.
    const chatter = 'trap "" PIPE; for _ in $(seq 500); do echo tick >&2; sleep 0.1; done';
    const daemon = spawn('sh', ['-c', chatter], { detached: true, stdio: 'inherit' });
    daemon.unref();
    report(daemon.pid);
  },
  async joinAndExit() {
    await join();
    process.exit(Number(value));
  },
  async joinAndWait() {
    try {
      await (await join()).barrier();
    } catch (error) {
      report(error);
      process.exit(1);
    }
  },
  async joinAndFork() {
    const comm = await join();
    await once(fork(import.meta.filename, ['joinAndWait']), 'exit');
    await comm.close();
  },
};

await ACTS[act]();
