import assert from 'node:assert/strict';
import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

import { createHosts } from '../support/hosts.js';
import { pathOf, runCommand, startCommand, startJob } from '../support/job.js';
import { freePort } from '../support/ports.js';
import { runScenario, SCENARIO_SCRIPT } from '../support/scenario.js';
import { startSlurm } from '../support/slurm.js';
import { describeTier } from '../support/tiers.js';
import { assertFinished, ELASTIC_RANK, sizes, useFolder } from './elastic.js';

const elastic = (options) => [process.execPath, pathOf(ELASTIC_RANK), JSON.stringify(options)];
const scenario = (play, settings) => [SCENARIO_SCRIPT, String(play), JSON.stringify({ settings })];

async function written(path) {
  while (!existsSync(path)) await sleep(20);
}

/** The results of several commands as those of one job. */
function merge(results) {
  return { ...results[0], allReports: results.flatMap(({ allReports }) => allReports) };
}

describe('a process that joins a running job', () => {
  const folder = useFolder();

  it('gets the rank that regroup() gives it, if it has the secret and the settings', async () => {
    const joinFile = `${folder.path}/join`;
    async function play(first, { sleep }) {
      if (first.formerRanks) return [first.rank, await first.allgatherObject('joiner')];
      while (first.rank === 0 && first.waitingJoiners === 0) await sleep(10);
      const comm = await first.regroup([2, ...(await first.joiners()), 0]);
      return comm && [comm.formerRanks, await comm.allgatherObject(first.rank)];
    }
    const [script, ...args] = scenario(play, { joinFile });
    const job = startJob(script, { ranks: 3, args });
    await written(joinFile);
    assert.equal(statSync(joinFile).mode & 0o777, 0o600);
    const join = (settings) => runCommand([process.execPath, ...scenario(play, { joinFile, ...settings })]);

    const forged = `${folder.path}/forged`;
    writeFileSync(
      forged,
      readFileSync(joinFile, 'utf8').replace(/"secret":"\w+"/, `"secret":"${'0'.repeat(64)}"`),
      { mode: 0o600 },
    );
    const refused = await Promise.all([
      join({ joinFile: forged, role: 'spare', initTimeoutMs: 200 }),
      join({ transport: 'tcp' }),
    ]);
    assert.match(refused[0].stderr, /Found no job to join/);
    assert.match(refused[1].stderr, /The job has "auto" for the setting transport/);

    assert.deepEqual((await join()).reports, [[1, [2, 'joiner', 0]]]);
    const stayed = [
      [2, null, 0],
      [2, 'joiner', 0],
    ];
    assert.deepEqual((await job.done).reports, [stayed, null, stayed]);
  });

  it('does not overwrite a file that is no join file, and is not misled by that of an earlier job', async () => {
    const joinFile = `${folder.path}/join`;
    const run = () => runCommand(elastic({ settings: { joinFile } }));
    for (let jobs = 0; jobs < 2; jobs++) assertFinished(await run(), sizes(10, 1));
    writeFileSync(joinFile, 'notes');
    assert.match((await run()).reports[0].error.message, /join file \S+: it holds something else/);
    assert.equal(readFileSync(joinFile, 'utf8'), 'notes');
  });

  it("replaces a rank that is restarted with the same variables, as a Kubernetes pod's container is", async () => {
    const env = {
      WORLD_SIZE: 3,
      MASTER_ADDR: '127.0.0.1',
      MASTER_PORT: await freePort(),
      RINGWIRE_SECRET: 'a test',
      RINGWIRE_JOIN_FILE: `${folder.path}/join`,
    };
    const command = elastic({ events: [{ action: 'kill', rank: 0, step: 5 }] });
    const pod = (index) => startCommand(command, { env: { ...env, JOB_COMPLETION_INDEX: index } }).done;
    assertFinished(merge(await Promise.all([pod(0).then(() => pod(0)), pod(1), pod(2)])), sizes(10, 3));
  });
});

describeTier('slurm', 'recovery under Slurm', () => {
  const folder = useFolder();

  it('restarts a task in place, and takes a spare from another job step', async () => {
    const slurm = await startSlurm();
    try {
      const env = { RINGWIRE_JOIN_FILE: `${folder.path}/join` };
      const events = [
        { action: 'kill', rank: 0, step: 3 },
        { action: 'terminate', rank: 2, step: 6 },
      ];
      const batch = `
        RINGWIRE_ROLE=spare srun --overlap --mpi=none -N1 -n1 "$@" &
        srun --overlap --mpi=pmi2 -n3 --kill-on-bad-exit=0 --wait=0 sh -c '"$@" || RINGWIRE_ROLE=replacement "$@"' sh "$@" && wait $!`;
      const command = [
        'salloc',
        '-N2',
        '-n4',
        'sh',
        '-c',
        batch,
        'sh',
        ...elastic({ events, awaitJoinersAt: 1 }),
      ];
      const [, { changes }] = assertFinished(
        await runCommand([...slurm.enter, ...command], { env, timeoutMs: 40_000 }),
        sizes(10, 3),
      );
      assert.deepEqual(
        changes.map(({ by }) => String(by)),
        ['start', 'recover-in-place', 'hotSwitch'],
      );
    } finally {
      await slurm.stop();
    }
  });
});

describeTier('namespaces', 'recovery across hosts', () => {
  const folder = useFolder();
  let network;
  beforeEach(async () => void (network = await createHosts(2)));
  afterEach(() => network.close());

  it('a host that drops off the network is noticed, and only one side of the partition goes on', async () => {
    const cut = [...network.switches.enter, 'ip', 'link', 'set', 'eth0-1', 'down'];
    const options = {
      ranks: 4,
      env: network.place([0, 1, 1, 0]),
      settings: { hostSilenceMs: 1000 },
      input: cut,
    };
    const { reports } = await runScenario(options, async (world, { failureOf, input, load }) => {
      const { execFile } = await load('node:child_process');
      if (world.rank === 0) setTimeout(() => execFile(input[0], input.slice(1)), 200);
      const error = await failureOf(async () => {
        for (;;) await world.allreduce(new Int32Array(1e5));
      });
      const after = await world.shrink().then(
        (comm) => comm.allgatherObject(world.rank),
        (refusal) => refusal,
      );
      return { error, after };
    });
    reports.forEach(({ error, after }, rank) => {
      const goesOn = rank === 0 || rank === 3;
      assert.equal(error.code, 'ERR_PEER_LOST', error.message);
      assert.ok((goesOn ? [1, 2] : [0, 3]).includes(error.ranks[0]), error.message);
      if (goesOn) assert.deepEqual(after, [0, 3]);
      else assert.match(after.message, /without ranks 0, 3: that leaves 2 of 4 ranks/);
    });
  });

  it('a spare on another host gets in only if the job allows remote joiners', async () => {
    const [near, far] = network.hosts;
    const joinFile = `${folder.path}/join`;
    const options = { events: [{ action: 'leave', step: 3 }], awaitJoinersAt: 1 };
    const spare = (more) =>
      far.start(elastic({ ...options, settings: { joinFile, role: 'spare', ...more } })).done;
    const closed = near.start(elastic({ ...options, settings: { joinFile } }));
    await written(joinFile);
    assert.match(
      (await spare({ initTimeoutMs: 100 })).reports[0].error.message,
      /not started with remoteJoiners/,
    );
    assert.match(near.sh('ss -Hltn'), /^LISTEN +\d+ +\d+ +127\.0\.0\.1:\d+ .*\n$/);
    closed.child.kill('SIGKILL');
    await closed.done;
    const open = near.start(elastic({ ...options, settings: { joinFile, remoteJoiners: true } }));
    assertFinished(merge(await Promise.all([spare(), open.done])), sizes(10, 1));
  });
});
