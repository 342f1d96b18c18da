import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';

import { shareCores } from '../../dist/launch/run/cores.js';
import { assertSucceeded, CLI, pathOf, reportsOf, runCommand, runJob, startJob } from '../support/job.js';

const ACT = pathOf(new URL('ranks/act.js', import.meta.url));
const QUICK = ['--grace-ms', 100];

/** Runs `ringwire run ...words` in a shell, where "$@" stands for it. */
const inShell = (script, ...words) =>
  runCommand(['bash', '-o', 'pipefail', '-c', script, 'bash', process.execPath, CLI, 'run', ...words]);

function isAlive(pid) {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

async function assertGone(pids) {
  for (let tries = 0; tries < 200 && pids.some(isAlive); tries++) await sleep(25);
  assert.deepEqual(pids.filter(isAlive), []);
}

describe('ringwire run', () => {
  it("passes on the script's arguments, gives rank 0 the input, and leaves no flag of its own", async () => {
    const args = ['describe', 'describe', '-n', '--tag', 'two words'];
    const reports = await reportsOf(ACT, { args, input: 'typed' });
    assert.deepEqual(
      reports.map(({ args, input, flags }) => ({ args, input, flags })),
      ['typed', ''].map((input) => ({ args, input, flags: [] })),
    );
  });

  it('binds ranks to different cores, unless told not to', async () => {
    const coreSets = async (flags) =>
      new Set((await reportsOf(ACT, { args: ['describe'], flags })).map(({ cores }) => cores)).size;
    assert.equal(await coreSets([]), Math.min(2, availableParallelism()));
    assert.equal(await coreSets(['--no-bind']), 1);
  });

  it('keeps hardware threads of one core together', () => {
    const share = (ranks) => shareCores([0, 1, 2, 3, 4, 5, 6, 7], ranks, (thread) => String(thread % 4));
    assert.deepEqual(share(2)?.map(String), ['0,4,1,5', '2,6,3,7']);
    assert.deepEqual(share(3)?.map(String), ['0,4,1,5', '2,6', '3,7']);
    assert.deepEqual(share(8)?.map(String), ['0', '4', '1', '5', '2', '6', '3', '7']);
    assert.equal(share(9), undefined);
    assert.equal(share(16).join(''), '0123456701234567');
  });

  it('refuses a bad count or a missing script before it starts anything', async () => {
    const [count, script] = await Promise.all([runJob(ACT, { ranks: 0 }), runJob('absent.js')]);
    assert.match(count.stderr, /must be a whole number from 1/);
    assert.match(script.stderr, /^error: cannot find the script .*absent\.js\n$/);
    assert.deepEqual([count.status, script.status], [1, 1]);
  });

  describe('output', () => {
    it('comes in whole, tagged lines', async () => {
      const { stdout } = await runJob(ACT, { ranks: 3, flags: ['--tag'], args: ['fragments'] });
      const lines = [0, 1, 2].flatMap((rank) => [`[${rank}] rank ${rank} in parts`, `[${rank}] unfinished`]);
      assert.deepEqual(stdout.split('\n').sort(), lines);
    });

    it('keeps every byte', async () => {
      const { stdout } = await inShell('"$@" | base64 -w0', '-n', 2, ACT, 'bytes', 'exit=0');
      assert.deepEqual([...Buffer.from(stdout, 'base64')], [...Array(256).keys()]);
    });

    it('all reaches a slow reader, though the ranks call process.exit()', async () => {
      const result = await inShell('"$@" 2>&1 | (sleep 1.5; cat)', '-n', 2, ACT, 'flood=2000');
      const lines = [0, 1].flatMap((rank) =>
        Array.from({ length: 2000 }, (_, line) => `${rank} ${line} ${'é'.repeat(300)}`),
      );
      assert.deepEqual(assertSucceeded(result).stdout.trimEnd().split('\n').sort(), lines.sort());
    });

    it('ends the job when its reader leaves, or the disk is full', async () => {
      const words = ['-n', 2, ...QUICK, ACT, 'flood=1e9'];
      assert.equal((await inShell('"$@" 2>&1 | head -n 1', ...words)).status, 141);
      const full = await inShell('"$@" >/dev/full', ...words);
      assert.equal(full.status, 1);
      assert.match(full.stderr, /cannot write the job's output: ENOSPC/);
    });

    it('does not wait for a daemon that holds it open, or goes on writing to it', async () => {
      const [daemon] = await reportsOf(ACT, { ranks: 1, args: ['daemon'], timeoutMs: 20_000 });
      assert.ok(isAlive(daemon));
      process.kill(daemon);
    });
  });

  describe('when a rank fails', () => {
    it("exits with that rank's status, after the survivors have named it", async () => {
      const args = ['joinAndWait', 'joinAndWait', 'joinAndExit=7'];
      const { status, reports, stderr } = await runJob(ACT, { ranks: 3, args });
      assert.equal(status, 7);
      assert.match(stderr, /rank 2 exited with status 7/);
      assert.deepEqual(
        reports.map(({ code, ranks }) => `${code} ${ranks}`),
        ['ERR_PEER_LOST 2', 'ERR_PEER_LOST 2'],
      );
    });

    it('fails the init() of the others if it never calls its own', async () => {
      const { status, reports } = await runJob(ACT, { args: ['joinAndWait', 'exit=0'] });
      assert.deepEqual([status, reports[0].code, reports[0].ranks], [1, 'ERR_BOOTSTRAP', [1]]);
      assert.match(reports[0].message, /rank 1 exited with status 0 before the job had formed/);
    });

    it('kills a survivor that will not end', async () => {
      const job = startJob(ACT, { flags: QUICK, args: ['stubborn'] });
      const { reports } = await job.until(({ reports }) => reports[0] && reports[1]);
      process.kill(reports[1][0], 'SIGKILL');
      assert.equal((await job.done).status, 137);
      await assertGone(reports.flat());
    });

    for (const [failure, status] of Object.entries({ kill: 0, 'exit=3': 3 })) {
      it(`--on-failure continue lets survivors finish, and gives ${status} after ${failure}`, async () => {
        const flags = ['--on-failure', 'continue', '--grace-ms', 0];
        const result = await runJob(ACT, { flags, args: ['finishLate', failure] });
        assert.deepEqual([result.status, result.reports], [status, ['finished']]);
      });
    }

    it('--on-failure continue fails when no rank survives', async () => {
      assert.equal((await runJob(ACT, { flags: ['--on-failure', 'continue'], args: ['kill'] })).status, 137);
    });
  });

  for (const [signal, status] of Object.entries({ SIGINT: 130, SIGTERM: 143, SIGKILL: 137 })) {
    it(`leaves no rank, and no child of one, after ${signal}`, async () => {
      const job = startJob(ACT, { flags: QUICK, args: ['stubborn'] });
      const { reports } = await job.until(({ reports }) => reports[0] && reports[1]);
      assert.equal(reports.flat().filter(isAlive).length, 4);
      job.child.kill(signal);
      assert.equal((await job.done).status, status);
      await assertGone(reports.flat());
    });
  }

  it("tells a rank's child that it is not a rank", async () => {
    for (const error of await reportsOf(ACT, { args: ['joinAndFork'] })) {
      assert.match(error.message, /inherited the variables of rank \d.*init\(\{ rank: 0, size: 1 \}\)/);
    }
  });
});
