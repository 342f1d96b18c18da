import { checkInteger, show } from '../api/request.js';
import type { Communicator, InitOptions, RingwireError } from '../index.js';

/** In the order in which they are tried. */
export const STRATEGIES = [
  'retry',
  'recover-in-place',
  'recover',
  'elastic-training',
  'dump',
  'exit',
] as const;
export type Strategy = (typeof STRATEGIES)[number];

/** What a step works with. */
export interface Loop<State> {
  /** Another one after every change, so do not keep it. */
  readonly comm: Communicator;
  readonly state: State;
  /** How many steps the state has had. */
  readonly step: number;
  /** Commits after this step, whatever `commitEvery` says. Every rank must call it in the same step. */
  readonly commit: () => void;
  /** Ends the loop on every rank at the next commit. */
  readonly finish: () => void;
  /** Makes this rank hand over and leave at the next commit. */
  readonly leave: () => void;
}

/** Why the ranks, or the state, are no longer what they were. */
export interface Change {
  /** What was done. Several ranks that fail at once may call for several strategies. */
  readonly by: readonly (Strategy | 'start' | 'grow' | 'hotSwitch')[];
  /** The failure, if this rank saw one. */
  readonly error: RingwireError | undefined;
}

export interface ElasticOptions<State> {
  /** Typed arrays and plain values, the same on every rank. It is restored in place. */
  state: State;
  step: (loop: Loop<State>) => unknown;
  /** The loop ends once the state has had this many. */
  steps?: number;
  /** Steps from one commit to the next: 1 unless given. */
  commitEvery?: number;
  /** All of them unless given. */
  strategies?: readonly Strategy[];
  /** How often `retry` is tried with no commit in between: 3 unless given. */
  retries?: number;
  /** The bounds of `elastic-training`: 1, and the size at the start. */
  minSize?: number;
  maxSize?: number;
  /** The file that the loop resumes from, and that `dump` writes. */
  checkpoint?: string;
  /** Also writes it at the first commit after every so many steps, and at the end. */
  checkpointEvery?: number;
  /** Whether SIGTERM means `leave()`: true unless given. */
  hotSwitch?: boolean;
  /** Called before the first step, and whenever the state has been restored or the ranks have changed. */
  onRestore?: (loop: Loop<State>, change: Change) => unknown;
  /** Called before each commit, to bring the state up to date. */
  beforeCommit?: (loop: Loop<State>) => unknown;
  /** The communicator, which the loop takes over. Without it, the loop calls `init(settings)`. */
  comm?: Communicator;
  settings?: InitOptions;
}

export type ElasticResult<State> = { readonly state: State; readonly step: number } & (
  | { readonly outcome: 'finished'; readonly comm: Communicator }
  // This rank was told to leave, or is a joiner that the job never needed.
  | { readonly outcome: 'left' | 'unused'; readonly comm?: undefined }
);

const LEAST = { steps: 0, commitEvery: 1, retries: 0, minSize: 1, maxSize: 1, checkpointEvery: 1 };
const TYPES = {
  state: 'object',
  step: 'function',
  strategies: 'object',
  checkpoint: 'string',
  hotSwitch: 'boolean',
  onRestore: 'function',
  beforeCommit: 'function',
  comm: 'object',
  settings: 'object',
};

export function checkOptions<State>(options: ElasticOptions<State>): void {
  if (options.step === undefined) throw new TypeError('runElastic() needs a step function.');
  for (const [name, value] of Object.entries<unknown>({ ...options })) {
    if (value === undefined) continue;
    const type = TYPES[name as keyof typeof TYPES];
    if (Object.hasOwn(LEAST, name)) {
      if (value !== Infinity)
        checkInteger(name, value, LEAST[name as keyof typeof LEAST], Number.MAX_SAFE_INTEGER);
    } else if (!type) throw new TypeError(`runElastic() has no option ${name}.`);
    else if (typeof value !== type)
      throw new TypeError(`${name} must be of type ${type}, not ${show(value)}.`);
  }
  for (const strategy of options.strategies ?? []) {
    if (!STRATEGIES.includes(strategy))
      throw new TypeError(
        `Each of strategies must be one of ${STRATEGIES.join(', ')}, not ${show(strategy)}.`,
      );
  }
  if (options.checkpoint === undefined && (options.checkpointEvery ?? options.strategies?.includes('dump')))
    throw new TypeError(
      'checkpointEvery and the strategy dump need the option checkpoint, the name of a file.',
    );
}
