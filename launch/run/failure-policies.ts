import type { Exit } from './rank.js';

/** What a policy may do to the job. */
export interface JobControl {
  /** Ends the ranks that have not ended by themselves after the grace period. */
  windDown(): void;
  /** Starts a process in a rank's place, if the job can still use one. */
  restart(rank: number): void;
}

/** A value of `--on-failure`. */
export interface FailurePolicy {
  onFailure(job: JobControl, exit: Exit): void;
  /** The job's exit status, given its ranks' exits, earliest first. */
  status(exits: readonly Exit[]): number;
}

function firstFailure(exits: readonly Exit[]): number {
  return exits.find((exit) => exit.status !== 0)?.status ?? 0;
}

/** Killed ranks are forgiven if all the others finish. An exit status is the program's own verdict. */
function survivorsVerdict(exits: readonly Exit[]): number {
  const survivors = exits.filter((exit) => !exit.signal);
  return survivors.length > 0 && firstFailure(survivors) === 0 ? 0 : firstFailure(exits);
}

export const FAILURE_POLICIES = {
  abort: { onFailure: (job) => job.windDown(), status: firstFailure },
  continue: { onFailure: () => undefined, status: survivorsVerdict },
  restart: { onFailure: (job, exit) => job.restart(exit.rank), status: survivorsVerdict },
} satisfies Record<string, FailurePolicy>;
