import assert from 'node:assert/strict';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';

import { assertExchanged, assertRefused, EXCHANGE } from '../bootstrap/expected.js';
import { assertSucceeded, CLI, pathOf, ROOT, runCommand } from '../support/job.js';
import { startSlurm } from '../support/slurm.js';
import { describeTier } from '../support/tiers.js';

const SUM = pathOf(new URL('ranks/sum.js', import.meta.url));
const NODE = process.execPath;
const RANKS = 3;
const SUMMED = { size: RANKS, sums: [6] };

/** A launcher is a command, or a function that gives one once the tests have begun. */
function run(launcher, ...words) {
  const command = typeof launcher === 'function' ? launcher() : launcher;
  return runCommand([...command, ...words], { env: { RINGWIRE_SECRET: 'shared' } });
}

function itRunsJobs(launcher, store) {
  it('exchanges values and runs a job', async () => {
    assertExchanged(assertSucceeded(await run(launcher, NODE, EXCHANGE)).reports, store, RANKS);
    assert.deepEqual(assertSucceeded(await run(launcher, NODE, SUM)).reports, Array(RANKS).fill(SUMMED));
  });
}

function itSparesSurvivors(launcher) {
  it('lets survivors outlive a dead rank', async () => {
    const { reports, stderr } = await run(launcher, NODE, SUM, 'lose');
    const lost = { code: 'ERR_PEER_LOST', ranks: [RANKS - 1] };
    assert.deepEqual(reports, Array(RANKS - 1).fill({ ...SUMMED, lost }), stderr);
    assert.doesNotMatch(stderr, /Debugger listening/);
  });
}

function itRunsInWorkers(launcher) {
  it('runs a job inside worker threads', async () => {
    assert.deepEqual(assertSucceeded(await run(launcher, SUM, 'worker')).reports, Array(RANKS).fill(SUMMED));
  });
}

describe('under ringwire run', () => itRunsInWorkers([NODE, CLI, 'run', '-n', RANKS]));

describeTier('mpich', 'under MPICH', () => {
  const mpiexec = ['mpiexec.mpich', '-n', RANKS];
  itRunsJobs(mpiexec, 'PMI-2');
  // Hydra kills a host's other ranks when one dies of a signal. The shell turns that into a status.
  itSparesSurvivors([...mpiexec, '-disable-auto-cleanup', 'sh', '-c', 'trap : USR1; "$@"; exit', 'sh']);
});

describeTier('pmix', 'under Open MPI', () => {
  const mpirun = ['mpirun.openmpi', '--allow-run-as-root', '--oversubscribe'];
  itRunsJobs([...mpirun, '-n', RANKS], 'PMIx');
  itRunsInWorkers([...mpirun, '-n', RANKS, NODE]);
  itSparesSurvivors([...mpirun, '--enable-recovery', '-n', RANKS]);

  it('gives up on a rank that never calls init(), and ends the job', async () => {
    const impatient = ['-n', 1, 'env', 'RINGWIRE_INIT_TIMEOUT_MS=1000', NODE, EXCHANGE];
    const { reports, status } = await run(mpirun, ...impatient, ':', '-n', 1, 'sleep', 100);
    assertRefused(reports[0], [], /Waited 1 s for the PMIx fence/);
    assert.notEqual(status, 0);
  });

  it('is not a world of one when the server has gone', async () => {
    const { reports } = await runCommand([NODE, EXCHANGE], { env: { PMIX_RANK: 0, PMIX_NAMESPACE: 'gone' } });
    assertRefused(reports[0], [0], /cannot reach the PMIx server/);
  });
});

describeTier('slurm', 'under Slurm', () => {
  let slurm;
  before(async () => (slurm = await startSlurm()));
  after(() => slurm?.stop());

  const srun =
    (...flags) =>
    () => [...slurm.enter, 'srun', '-n', RANKS, ...flags];
  describe('--mpi=pmi2', () => {
    itRunsJobs(srun('--mpi=pmi2', '-N2'), 'PMI-2');
    // Once a task has been killed, srun drops the output that is still on its way. The nodes write files themselves.
    const viaFiles = [
      'sh',
      '-c',
      'cd "$(mktemp -d)" && { "$@"; cat out.*; cat err.* >&2; rm -r "$PWD"; }',
      'sh',
    ];
    const sparing = srun('--mpi=pmi2', '-N2', '--kill-on-bad-exit=0', '--output=out.%t', '--error=err.%t');
    itSparesSurvivors(() => [...viaFiles, ...sparing()]);
  });
  // Two nodes on one host would share the PMIx server's files.
  describeTier('pmix', '--mpi=pmix', () => itRunsJobs(srun('--mpi=pmix', '-N1'), 'PMIx'));
  describe('--mpi=none', () => itRunsJobs(srun('--mpi=none', '-N2'), 'rendezvous'));

  it('runs the sbatch example', async () => {
    const folder = mkdtempSync(`${tmpdir()}/ringwire-`);
    try {
      const sbatch = ['sbatch', '--wait', `--output=${folder}/out`, 'examples/slurm/hello.sbatch'];
      assertSucceeded(await runCommand([...slurm.enter, ...sbatch], { cwd: ROOT }));
      assert.match(
        readFileSync(`${folder}/out`, 'utf8'),
        /^4 ranks.*\nallreduce.*correct.*\nbroadcast.*correct/,
      );
    } finally {
      rmSync(folder, { recursive: true });
    }
  });
});
