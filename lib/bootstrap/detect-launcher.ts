import { integer } from '../setting-kinds.js';

export const MAX_RANKS = 2 ** 20;
export const LOOPBACK = '127.0.0.1';

export interface Pmi2Launcher {
  readonly kind: 'pmi2';
  readonly name: string;
  readonly fd: number;
  readonly rank: number;
  readonly size: number;
  readonly jobId: string | undefined;
  /** It sends SIGUSR1 to the ranks that outlive another. */
  readonly signalsSurvivors: boolean;
}

export interface PmixLauncher {
  readonly kind: 'pmix';
  readonly name: string;
  readonly rank: number;
  readonly jobId: string;
}

/** A launcher that only numbers its processes. They meet at rank 0. */
export interface RendezvousLauncher {
  readonly kind: 'rendezvous';
  readonly name: string;
  readonly rank: number;
  readonly size: number;
  readonly host: string;
  /** Undefined where the launcher leaves no port free for the job, which then derives some from `job`. */
  readonly port: number | undefined;
  /** What the launcher gives to tell this job from others. */
  readonly job: string;
}

export type Launcher =
  | Pmi2Launcher
  | RendezvousLauncher
  | PmixLauncher
  | { readonly kind: 'none'; readonly name: string }
  /** The process is one of several, and cannot find the others. `problem` ends with the remedy. */
  | { readonly kind: 'unusable'; readonly name: string; readonly problem: string };

type Environment = Readonly<Record<string, string | undefined>>;

class Unusable extends Error {}

const SET_BY_HAND = 'set RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT for every process';

function required(env: Environment, variable: string, remedy = SET_BY_HAND): string {
  const value = env[variable]?.trim();
  if (!value) throw new Unusable(`${variable} is not set: ${remedy}.`);
  return value;
}

function whole(env: Environment, variable: string, min: number, max: number): number {
  const kind = integer(min, max);
  const value = kind.parse(required(env, variable));
  if (value !== undefined) return value;
  throw new Unusable(`${variable} must be ${kind.expected}, not ${JSON.stringify(env[variable])}.`);
}

function place(env: Environment, rankVariable: string, sizeVariable: string): { rank: number; size: number } {
  const size = whole(env, sizeVariable, 1, MAX_RANKS);
  return { rank: size === 1 && !env[rankVariable] ? 0 : whole(env, rankVariable, 0, size - 1), size };
}

/** The first name of a Slurm host list such as `gpu[08-11,14],login1`. */
function firstHost(list: string): string {
  return list.replace(/\[(\d+)[^\]]*\]/g, '$1').split(',')[0];
}

function masterHost(env: Environment): string {
  return required(env, 'MASTER_ADDR').replace(/^\[(.*)\]$/, '$1');
}

function fromPmi2(env: Environment, name: string): Launcher {
  return {
    kind: 'pmi2',
    name,
    fd: whole(env, 'PMI_FD', 0, 2 ** 31 - 1),
    ...place(env, 'PMI_RANK', 'PMI_SIZE'),
    jobId: env.PMI_JOBID,
    signalsSurvivors: env.MPI_LOCALNRANKS !== undefined,
  };
}

function fromVariables(env: Environment, name: string): Launcher {
  const indexed = !env.RANK && env.JOB_COMPLETION_INDEX;
  const { rank, size } = place(env, indexed ? 'JOB_COMPLETION_INDEX' : 'RANK', 'WORLD_SIZE');
  if (size === 1) return { kind: 'none', name };
  const port = whole(env, 'MASTER_PORT', 1, 65535);
  // torchrun's agent listens on MASTER_PORT itself. Each of its restarts is a new job.
  const run = env.TORCHELASTIC_RUN_ID && `-${env.TORCHELASTIC_RUN_ID}-${env.TORCHELASTIC_RESTART_COUNT ?? 0}`;
  const job = `port-${port}${run ?? ''}`;
  const host = run && Number(env.LOCAL_WORLD_SIZE) === size ? LOOPBACK : masterHost(env);
  return { kind: 'rendezvous', name, rank, size, host, port: run ? undefined : port, job };
}

function slurmHost(env: Environment): string {
  if (env.SLURM_STEP_NUM_NODES === '1') return LOOPBACK;
  return firstHost(required(env, 'SLURM_STEP_NODELIST', `use srun --mpi=pmi2, or ${SET_BY_HAND}`));
}

function fromSlurm(env: Environment, name: string): Launcher {
  const { rank, size } = place(env, 'SLURM_PROCID', 'SLURM_STEP_NUM_TASKS');
  if (size === 1) return { kind: 'none', name };
  // MASTER_ADDR and MASTER_PORT are left alone: a batch script exports one pair for all its steps.
  const job = `slurm-${env.SLURM_JOB_ID}.${env.SLURM_STEP_ID}`;
  return { kind: 'rendezvous', name, rank, size, host: slurmHost(env), port: undefined, job };
}

function fromPmix(env: Environment, name: string): Launcher {
  const jobId = required(env, 'PMIX_NAMESPACE', "pass on the launcher's whole environment");
  return { kind: 'pmix', name, rank: whole(env, 'PMIX_RANK', 0, MAX_RANKS - 1), jobId };
}

/** Variables by which a launcher shows that it has started several processes. */
const SIZE_VARIABLES = ['PMI_SIZE', 'OMPI_COMM_WORLD_SIZE', 'MV2_COMM_WORLD_SIZE', 'MPI_LOCALNRANKS'];
const RANK_VARIABLES = ['PMI_RANK', 'PMI_ID', 'PMIX_RANK', 'PALS_RANKID', 'ALPS_APP_PE'];

function signOfOthers(env: Environment): string | undefined {
  return (
    SIZE_VARIABLES.find((variable) => Number(env[variable]) > 1) ??
    RANK_VARIABLES.find((variable) => Number(env[variable]) > 0)
  );
}

function withoutBootstrap(env: Environment): never {
  const variable = signOfOthers(env) ?? 'PMI_PORT';
  throw new Unusable(
    `${variable}=${env[variable]} shows that this process is one of several, but its launcher offers ` +
      `neither PMI-2 on a descriptor (PMI_FD) nor PMIx. Use srun --mpi=pmi2, mpiexec without -pmi-port, ` +
      `Open MPI 4 or later, or ringwire run; or ${SET_BY_HAND}.`,
  );
}

/** Launchers nest, and the outer one's variables stay set. So those that usually run inside others come first. */
const LAUNCHERS: readonly [
  name: string,
  present: (env: Environment) => unknown,
  read: (env: Environment, name: string) => Launcher,
][] = [
  ['ringwire run', (env) => env.PMI_FD && env.PMI_JOBID?.startsWith('ringwire-'), fromPmi2],
  ['torchrun', (env) => env.TORCHELASTIC_RUN_ID, fromVariables],
  ['Open MPI', (env) => env.OMPI_COMM_WORLD_SIZE && env.PMIX_RANK, fromPmix],
  ['Hydra (mpiexec)', (env) => env.PMI_FD && env.MPI_LOCALNRANKS, fromPmi2],
  ['srun --mpi=pmi2', (env) => env.PMI_FD && env.SLURM_STEP_ID, fromPmi2],
  ['a PMI-2 launcher', (env) => env.PMI_FD, fromPmi2],
  ['srun --mpi=pmix', (env) => env.PMIX_RANK && env.PMIX_NAMESPACE?.startsWith('slurm.'), fromPmix],
  ['a PMIx launcher', (env) => env.PMIX_RANK && env.PMIX_NAMESPACE, fromPmix],
  ['RANK and WORLD_SIZE', (env) => env.RANK && env.WORLD_SIZE, fromVariables],
  ['srun', (env) => Number(env.SLURM_STEP_NUM_TASKS) > 1 && !env.PMI_PORT, fromSlurm],
  ['a Kubernetes indexed job', (env) => env.JOB_COMPLETION_INDEX, fromVariables],
  ['RANK and WORLD_SIZE', (env) => env.WORLD_SIZE || Number(env.RANK) > 0, fromVariables],
  ['an unknown launcher', (env) => signOfOthers(env) ?? env.PMI_PORT, withoutBootstrap],
];

/** Says from the environment alone what started this process. It opens nothing and never throws. */
export function detectLauncher(env: Environment): Launcher {
  const found = LAUNCHERS.find(([, present]) => present(env));
  if (!found) return { kind: 'none', name: 'no launcher' };
  const [name, , read] = found;
  try {
    return read(env, name);
  } catch (error) {
    if (!(error instanceof Unusable)) throw error;
    return { kind: 'unusable', name, problem: error.message };
  }
}
