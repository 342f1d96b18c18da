import assert from 'node:assert/strict';

import { detectLauncher } from '../../dist/lib/bootstrap/detect-launcher.js';
import { launcherOf } from '../../dist/lib/bootstrap/placement.js';

const detect = (words) => detectLauncher(Object.fromEntries(words.split(' ').map((word) => word.split('='))));

const PMI = 'PMI_FD=9 PMI_RANK=1 PMI_SIZE=2';
const PMIX = 'PMIX_RANK=1 PMIX_NAMESPACE=slurm.pmix.7.0';
const MASTER = 'MASTER_ADDR=head MASTER_PORT=29500';
const TORCH = `TORCHELASTIC_RUN_ID=none RANK=3 WORLD_SIZE=4 ${MASTER}`;
const SRUN =
  'SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NODELIST=r[2-3]n[08,11],x';

const DETECTED = {
  nothing: ['HOME=/', { kind: 'none' }],
  'a batch script without srun': ['SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4', { kind: 'none' }],
  'a world of one': ['WORLD_SIZE=1', { kind: 'none' }],
  'srun --mpi=pmi2': [`${SRUN} ${PMI}`, { kind: 'pmi2', fd: 9, rank: 1, size: 2, signalsSurvivors: false }],
  'srun --mpi=pmix': [`${SRUN} ${PMIX}`, { kind: 'pmix', rank: 1 }],
  'plain srun': [SRUN, { kind: 'rendezvous', host: 'r2n08', port: undefined, job: 'slurm-7.0' }],
  'plain srun on one node': [`${SRUN} SLURM_STEP_NUM_NODES=1`, { host: '127.0.0.1' }],
  'torchrun inside srun': [
    `${SRUN} ${PMI} ${PMIX} ${TORCH}`,
    { rank: 3, size: 4, host: 'head', port: undefined },
  ],
  'torchrun on one node': [`${TORCH} LOCAL_WORLD_SIZE=4`, { host: '127.0.0.1' }],
  'ringwire run inside torchrun': [`${TORCH} ${PMI} PMI_JOBID=ringwire-1`, { kind: 'pmi2', size: 2 }],
  'Open MPI inside srun': [`${SRUN} ${PMI} ${PMIX} OMPI_COMM_WORLD_SIZE=2`, { kind: 'pmix' }],
  Kubeflow: [`RANK=0 WORLD_SIZE=3 ${MASTER}`, { kind: 'rendezvous', rank: 0, host: 'head', port: 29500 }],
  'an indexed job': [
    `JOB_COMPLETION_INDEX=0 WORLD_SIZE=3 ${MASTER}`,
    { kind: 'rendezvous', rank: 0, size: 3 },
  ],
};

const UNUSABLE = {
  'PMI_RANK=0 PMI_SIZE=4': /PMI_SIZE=4 shows .* srun --mpi=pmi2/,
  'PMI_PORT=head:1 PMI_ID=0': /without -pmi-port/,
  'OMPI_COMM_WORLD_SIZE=2': /one of several/,
  'RANK=0 WORLD_SIZE=2': /MASTER_PORT is not set/,
  'RANK=1': /WORLD_SIZE is not set/,
  'JOB_COMPLETION_INDEX=0': /WORLD_SIZE is not set/,
  [`WORLD_SIZE=2 ${MASTER}`]: /RANK is not set/,
  [`RANK=2 WORLD_SIZE=2 ${MASTER}`]: /RANK must be a whole number from 0 to 1, not "2"/,
};

describe('detecting the launcher', () => {
  for (const [title, [variables, expected]] of Object.entries(DETECTED)) {
    it(`knows ${title}`, () => {
      const launcher = detect(variables);
      assert.deepEqual(launcher, { ...launcher, ...expected });
    });
  }

  for (const [variables, problem] of Object.entries(UNUSABLE)) {
    it(`does not take ${variables} for a world of one`, () =>
      assert.match(detect(variables).problem, problem));
  }

  it('takes a whole placement from the program, or none', () => {
    assert.equal(launcherOf({}), undefined);
    assert.equal(launcherOf({ rank: 0, size: 1 }).kind, 'none');
    const { host, port } = launcherOf({ rank: 1, size: 2, address: '[::1]:7000' });
    assert.deepEqual([host, port], ['::1', 7000]);
    for (const bad of [
      { rank: 0 },
      { rank: 0, size: 2 },
      { rank: 2, size: 2, address: 'a:1' },
      { address: 'a:1' },
    ]) {
      assert.throws(() => launcherOf(bad), { code: 'ERR_CONFIG' });
    }
  });
});
