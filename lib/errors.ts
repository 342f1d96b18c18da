export type ErrorCode =
  | 'ERR_BOOTSTRAP'
  | 'ERR_CONFIG'
  | 'ERR_TRANSPORT'
  | 'ERR_MISMATCH'
  | 'ERR_PEER_LOST'
  | 'ERR_TIMEOUT'
  | 'ERR_ABORTED'
  | 'ERR_CLOSED';

/** A failure as plain data, so that it can cross threads and ranks. */
export interface Fault {
  readonly code: ErrorCode;
  readonly message: string;
  readonly ranks: readonly number[];
}

/** Every failure but a bad argument. The message gives the cause and the remedy. */
export class RingwireError extends Error implements Fault {
  override readonly name = 'RingwireError';
  readonly code: ErrorCode;
  /** The ranks that caused it, numbered as in the communicator that failed. */
  readonly ranks: readonly number[];
  /** This rank's last collectives on that communicator, oldest first. */
  recentCalls: readonly string[] = [];

  constructor(code: ErrorCode, message: string, ranks: readonly number[] = [], options?: ErrorOptions) {
    super(message, options);
    this.code = code;
    this.ranks = ranks;
  }

  static from({ code, message, ranks }: Fault): RingwireError {
    // A class that names itself is renamed in the bundle, and stack traces would show that.
    return new this(code, message, ranks);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The errno name of a failed system call, such as `ECONNREFUSED`. */
export function errnoOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

const REMEDIES: Record<string, string | undefined> = {
  EMFILE: 'Raise the descriptor limit (ulimit -n).',
  ENFILE: 'The host is out of descriptors: raise fs.file-max.',
  ENOMEM: 'Free some memory, or raise its limit (ulimit -v, or the cgroup).',
};

/** Whether this process has run out of descriptors or memory. */
export function isShortage(error: unknown): boolean {
  return Object.hasOwn(REMEDIES, errnoOf(error) ?? '');
}

/** Keeps a RingwireError as it is, and gives any other error a code, a context and a remedy. */
export function toFault(
  error: unknown,
  code: ErrorCode,
  context: string,
  ranks: readonly number[] = [],
): Fault {
  if (error instanceof RingwireError) return { code: error.code, message: error.message, ranks: error.ranks };
  const remedy = REMEDIES[errnoOf(error) ?? ''] ?? 'Run `ringwire doctor` on that host.';
  return { code, message: `${context}: ${messageOf(error)}. ${remedy}`, ranks };
}

/** "rank 3" or "ranks 1, 4-7". */
export function listRanks(ranks: readonly number[]): string {
  const runs: [first: number, last: number][] = [];
  for (const rank of ranks) {
    const run = runs.at(-1);
    if (run?.[1] === rank - 1) run[1] = rank;
    else runs.push([rank, rank]);
  }
  const list = runs.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(', ');
  return `${ranks.length === 1 ? 'rank' : 'ranks'} ${list}`;
}
