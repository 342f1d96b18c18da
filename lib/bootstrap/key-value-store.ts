import { RingwireError } from '../errors.js';
import { log } from '../log.js';

/** What a launcher gives a job to start with: each rank's number, and a store that all ranks share. */
export interface KeyValueStore {
  /** For messages, such as "PMI-2" or "PMIx". */
  readonly name: string;
  readonly jobId: string;
  readonly rank: number;
  readonly size: number;
  /** Publishes a value of any length under this rank. Other ranks can read it after the next fence. */
  put(name: string, value: Uint8Array): Promise<void>;
  /** Waits for every rank. */
  fence(): Promise<void>;
  get(rank: number, name: string): Promise<Uint8Array>;
  /** Leaves the launcher, which from then on does not take this process's exit for the job's end. */
  finalize(): Promise<void>;
  /** Asks the launcher to end the whole job. */
  abort(reason: string): void;
}

/** For a program that has no launcher, and says where it belongs itself. */
export interface Placement {
  readonly rank?: number;
  readonly size?: number;
  /** Where rank 0 listens: `host:port` or `[IPv6]:port`. */
  readonly address?: string;
}

export function missingValue(rank: number, name: string): RingwireError {
  const message = `Rank ${rank} published no ${name}. Check that every rank runs the same version of ringwire.`;
  return new RingwireError('ERR_BOOTSTRAP', message, [rank]);
}

/** The launcher may kill this process before its error is printed, and few launchers show the reason. */
export function announceAbort(rank: number, reason: string): void {
  log(`rank ${rank} is ending the job: ${reason}`);
}

export function commandFailure(what: string, cause: string, ranks?: readonly number[]): RingwireError {
  const remedy =
    'Look for an earlier error from the launcher or another rank, and check that every rank calls init().';
  return new RingwireError('ERR_BOOTSTRAP', `${what}: ${cause.replace(/\.$/, '')}. ${remedy}`, ranks);
}
