import type { Exit } from './rank.js';

/** What a policy may do to the job. */
export interface JobControl {
  /** Ends the ranks that have not ended by themselves after the grace period. */
  windDown(): void;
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

export const FAILURE_POLICIES = {
  abort: { onFailure: (job) => job.windDown(), status: firstFailure },
  continue: {
    onFailure: () => undefined,
    // Killed ranks are forgiven if all the others finish. An exit status is the program's own verdict.
    status(exits) {
      const survivors = exits.filter((exit) => !exit.signal);
      return survivors.length > 0 && firstFailure(survivors) === 0 ? 0 : firstFailure(exits);
    },
  },
} satisfies Record<string, FailurePolicy>;
