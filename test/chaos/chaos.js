// Injects seeded faults into running jobs, and demands one exact outcome of each.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

import { readJoinFile } from '../../dist/lib/bootstrap/join-file.js';
import { startJob } from '../support/job.js';
import { createRandom } from '../algorithms/simulator/values.js';

const RANK = new URL('chaos-rank.js', import.meta.url);
const FAULT_DEADLINE_MS = 40_000;

/** Each injects faults into `victims`. It returns which of those must be replaced, and by which strategy the job must recover. */
const FAULTS = {
  async kill([victim]) {
    process.kill(victim, 'SIGKILL');
    return { lost: [victim], by: 'recover-in-place' };
  },
  /** The second death comes while the survivors detect the first, agree, or wait for a replacement. */
  async 'kill twice'([first, second], below) {
    process.kill(first, 'SIGKILL');
    await sleep(below(2) ? below(15) : below(100));
    process.kill(second, 'SIGKILL');
    return { lost: [first, second], by: 'recover-in-place' };
  },
  async cut([victim]) {
    process.kill(victim, 'SIGUSR2');
    return { lost: [], by: 'retry' };
  },
  async pause([victim], below) {
    process.kill(victim, 'SIGSTOP');
    await sleep(20 + below(300));
    process.kill(victim, 'SIGCONT');
    return { lost: [] };
  },
  /** It wakes once the others have gone on, must learn that it was left out, and is then restarted. */
  async stop([victim], below, job) {
    process.kill(victim, 'SIGSTOP');
    await job.leftBehind(victim);
    await sleep(below(50));
    process.kill(victim, 'SIGCONT');
    return { lost: [victim], by: 'recover-in-place', leftOut: victim };
  },
};
const MIX = [
  'kill',
  'kill',
  'kill',
  'kill twice',
  'kill twice',
  'cut',
  'cut',
  'cut',
  'pause',
  'pause',
  'stop',
];

/** Runs one job through `count` faults, or through the `kinds` given. Returns how many there were of each kind. */
export async function runChaos({ seed, ranks, transport, count, kinds }) {
  const below = createRandom(100 * seed + 2 * ranks + Number(transport === 'tcp'));
  const env = {
    RINGWIRE_TRANSPORT: transport,
    RINGWIRE_TIMEOUT_MS: '3000',
    RINGWIRE_HOST_SILENCE_MS: '1500',
  };
  const flags = ['--on-failure', 'restart', '--max-restarts', 1000];
  const job = startJob(RANK, { ranks, flags, env, timeoutMs: 20 * 60_000 });
  const told = ({ allReports }, is) => allReports.flat().filter((value) => value.is === is);
  const latest = (output) =>
    told(output, 'resumed')
      .sort((a, b) => Number(BigInt(a.epoch) - BigInt(b.epoch)))
      .at(-1);
  const progress = (output) =>
    told(output, 'progress').filter(({ epoch }) => epoch === latest(output)?.epoch).length;
  const tally = {};
  const everyone = new Set();
  const leftOut = [];
  let watchdog;
  let context = 'the start';
  const beginning = (what) => {
    context = what;
    clearTimeout(watchdog);
    watchdog = setTimeout(() => job.child.kill('SIGINT'), FAULT_DEADLINE_MS);
  };
  try {
    beginning(context);
    let output = await job.until((now) => progress(now) > 1);
    const environment = readFileSync(`/proc/${latest(output).pids[0]}/environ`, 'utf8');
    const joinFile = /RINGWIRE_JOIN_FILE=([^\0]+)/.exec(environment)[1];
    job.leftBehind = async (victim) => {
      while (
        job.child.exitCode === null &&
        ((await readJoinFile(joinFile))?.cards.some(([, { pid }]) => pid === victim) ?? true)
      )
        await sleep(20);
    };
    for (let index = 0; index < (kinds?.length ?? count); index++) {
      const before = latest(output);
      const candidates = [...before.pids];
      before.pids.forEach((pid) => everyone.add(pid));
      let kind = kinds?.[index] ?? MIX[below(MIX.length)];
      // Of two ranks, one must keep the state, and rank 1 may not go on while rank 0 lives.
      if (ranks === 2 && kind === 'kill twice') kind = 'kill';
      if (ranks === 2 && kind === 'stop') candidates.shift();
      const victims = [0, 1].flatMap(() => candidates.splice(below(candidates.length || 1), 1));
      beginning(`fault ${index}, ${kind} of ranks ${victims.map((pid) => before.pids.indexOf(pid))}`);
      await sleep(below(60));
      const expected = await FAULTS[kind](victims, below, job);
      const reached = progress(await job.until(() => true));
      output = await job.until((now) => {
        const { epoch, pids } = latest(now);
        if (!expected.by) return progress(now) > reached + 1 || epoch !== before.epoch;
        return (
          epoch !== before.epoch && !expected.lost.some((pid) => pids.includes(pid)) && progress(now) > 1
        );
      });
      const after = latest(output);
      if (expected.by) assert.deepEqual(after.by, [expected.by]);
      else assert.equal(after.epoch, before.epoch, 'a pause must change nothing');
      assert.equal(after.pids.length, ranks);
      before.pids.forEach((pid, rank) => assert.equal(after.pids[rank] !== pid, expected.lost.includes(pid)));
      if (expected.leftOut) leftOut.push(expected.leftOut);
      tally[kind] = (tally[kind] ?? 0) + 1;
    }

    beginning('the end');
    process.kill(latest(output).pids[0], 'SIGHUP');
    output = await job.done;
    assert.equal(output.status, 0);
    const finished = told(output, 'finished');
    assert.equal(finished.length, ranks);
    const steps = finished[0].step;
    for (const { step, total, marks, sockets, files, maps } of finished) {
      assert.deepEqual(
        { step, marks, total },
        { step: steps, marks: steps, total: (ranks * steps * (steps + ranks - 2)) / 2 },
      );
      // What may be left: the heap's file, two listeners, and two control connections for each peer.
      assert.deepEqual({ files, maps }, { files: 1, maps: 0 });
      assert.ok(sockets <= 2 * ranks, `${sockets} sockets are left`);
    }
    const failed = told(output, 'failed');
    assert.deepEqual(failed.map(({ pid }) => pid).sort(), leftOut.sort());
    for (const { error } of failed) assert.match(error.message, /was left out/);
    assert.deepEqual(
      [...everyone].filter((pid) => existsSync(`/proc/${pid}`)),
      [],
    );
    return tally;
  } catch (error) {
    job.child.kill('SIGINT');
    const { stdout, stderr } = await job.done;
    const lines = stdout.split('\n').filter((line) => !line.includes('"progress"'));
    const where = `seed ${seed}, ${ranks} ranks over ${transport}, at ${context}`;
    throw new Error(
      `${where}: ${error.message.slice(0, 600)}\n${lines.slice(-12).join('\n')}${stderr.slice(-1500)}`,
    );
  } finally {
    clearTimeout(watchdog);
  }
}
