import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';

import { createHosts } from '../support/hosts.js';
import { assertSucceeded } from '../support/job.js';
import { startScenario } from '../support/scenario.js';
import { describeTier } from '../support/tiers.js';

const LISTENERS = 3;
const SILENT = 500;
const MAX_UNPROVEN = 128;

function usageOf(pid) {
  const [, kibibytes] = /VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'));
  return { descriptors: readdirSync(`/proc/${pid}/fd`).length, mebibytes: kibibytes / 1024 };
}

/** Keeps reducing, and at each SIGUSR2 to rank 1 opens new links. It ends at the second. */
async function keepWorking(comm, { assert, report, sleep }) {
  let signals = 0;
  process.on('SIGUSR2', () => signals++);
  await comm.barrier();
  report(process.pid);
  for (let served = 0; served < 2; await sleep(20)) {
    const [sum, asked] = await comm.allreduce(Int32Array.of(comm.rank + 1, signals));
    assert.equal(sum, 3);
    if (asked === served) continue;
    const fresh = await comm.split(0);
    assert.deepEqual(await fresh.allgatherObject(comm.rank), [0, 1]);
    await fresh.close();
    report(`served ${++served}`);
  }
}

describeTier('namespaces', "strangers at a job's listeners", () => {
  let cluster, job;
  before(async () => (cluster = await createHosts(2)));
  after(() => (job?.child.kill(), cluster.close()));

  it('are dropped in bounded time and memory, and the job goes on', async () => {
    job = startScenario({ env: cluster.place([0, 1]) }, keepWorking);
    // The lower rank dials, so new links must get past the strangers at rank 1.
    const [, pid] = (await job.until(({ reports }) => reports[1])).reports;
    const before = usageOf(pid);

    const script = new URL('stranger.js', import.meta.url);
    const stranger = cluster.hosts[1].start([process.execPath, script, '10.1.0.2', SILENT], {
      timeoutMs: 40_000,
    });
    const [outcomes] = (await stranger.until(({ reports }) => reports[0])).allReports[0];
    const besieged = usageOf(pid);
    assert.deepEqual(
      outcomes.map(({ wrongSecret }) => wrongSecret),
      Array(LISTENERS).fill('EACCES'),
    );
    // A nonce and a refusal.
    for (const { mostBytes } of outcomes) assert.ok(mostBytes <= 64);
    assert.ok(
      besieged.descriptors <= before.descriptors + LISTENERS * MAX_UNPROVEN + 4,
      `${besieged.descriptors} descriptors`,
    );
    assert.ok(
      besieged.mebibytes < before.mebibytes + 48,
      `${before.mebibytes} MiB, then ${besieged.mebibytes}`,
    );

    process.kill(pid, 'SIGUSR2');
    await job.until(({ reports }) => reports[1] === 'served 1');
    assert.deepEqual(assertSucceeded(await stranger.done).reports, [{ dropped: LISTENERS * SILENT }]);
    assert.ok(usageOf(pid).descriptors <= before.descriptors + 4);

    process.kill(pid, 'SIGUSR2');
    assert.equal(assertSucceeded(await job.done).stderr, '');
  });
});
