/** The command line. Where nccl-tests has a flag, this has the same. */
import { type Command, Option } from 'commander';

import { byteSize, integer, type Kind } from '../../lib/setting-kinds.js';
import { parserOf } from '../arguments.js';
import { MAX_LOCAL_RANKS } from '../run/job.js';
import { OPERATION_NAMES, OPERATIONS } from './operations.js';
import { amount, rootKind } from './results.js';
import type { Terminal } from './screen.js';
import {
  BYTES,
  type Choices,
  LISTS,
  MAX_SIZES,
  refuse,
  sizesFrom,
  variantsOf,
  type Workload,
} from './workload.js';

const DEFAULT_MIN_BYTES = 8;
const DEFAULT_MAX_BYTES = 32 * 2 ** 20;
const DEFAULT_MS = 100;
const TUNING = { stepfactor: 4, timeMs: 25 };

export interface Options extends Omit<Choices, 'operations'> {
  readonly operations: Choices['operations'] | undefined;
  readonly ranks?: number;
  readonly minbytes?: number;
  readonly maxbytes?: number;
  readonly stepbytes?: number;
  readonly stepfactor?: number;
  readonly iters?: number;
  readonly warmup_iters?: number;
  readonly timeMs?: number;
  readonly check: number;
  readonly placement?: 'in' | 'out' | 'both';
  readonly job?: string;
  readonly tune?: string;
  readonly json?: string;
  readonly csv?: string;
  readonly report?: string;
  readonly overlay?: readonly string[];
  readonly baseline?: string;
  readonly tolerance: number;
  readonly terminal?: Terminal;
}

const factor: Kind<number> = {
  expected: 'a number above 1',
  parse: (value) => (Number(amount.parse(value)) > 1 ? Number(value) : undefined),
};

function option<T>(flags: string, description: string, kind: Kind<T>, fallback?: string): Option {
  const made = new Option(flags, description).argParser(parserOf(kind));
  return fallback === undefined ? made : made.default(kind.parse(fallback), fallback);
}

export function addOptions(command: Command): Command {
  const many = (min: number): Kind<number> => integer(min, 2 ** 40);
  const groups = {
    'What to measure (a list takes commas, or all):': [
      option('--ranks <count>', 'start this many ranks on this host', integer(1, MAX_LOCAL_RANKS)),
      option('-b, --minbytes <size>', 'the first size, such as 8, 64K or 1G (default: 8)', BYTES),
      option('-e, --maxbytes <size>', 'the last size (default: 32M)', BYTES),
      option('-f, --stepfactor <factor>', 'multiply the size by this (default: 2)', factor),
      option('-i, --stepbytes <size>', 'add this to the size instead', byteSize(1, 2 ** 40, 1)).conflicts(
        'stepfactor',
      ),
      option('-d, --datatype <list>', 'element types', LISTS.datatype, 'float32'),
      option('-o, --op <list>', 'reductions', LISTS.op, 'sum'),
      option('-r, --root <rank>', 'the root, or rotate to move it on every call (default: 0)', rootKind),
      option('--api <list>', 'sync, await, thread, alloc', LISTS.api, 'sync'),
      option('--algorithm <list>', 'force these, in turn', LISTS.algorithm),
      option('--transport <list>', 'auto, shm, tcp, verbs', LISTS.transport),
      new Option('--placement <where>', 'in place, into out, or both').choices(['in', 'out', 'both']),
    ],
    'How:': [
      option('-n, --iters <count>', 'timed calls for each size', many(1)),
      option('--time-ms <ms>', `time for each size (default: ${DEFAULT_MS}, unless -n is given)`, many(1)),
      option('-w, --warmup_iters <count>', 'calls before those (default: enough for the JIT)', many(0)),
      option('-c, --check <count>', 'checked calls for each size', many(0), '1'),
    ],
    'Instead:': [
      new Option('--job <file>', 'run the jobs of a file, for which these options are defaults'),
      new Option(
        '--tune <file>',
        'find the best algorithms and slice sizes, and write them for RINGWIRE_TUNING',
      ).conflicts(['job', 'algorithm', 'json', 'csv', 'report', 'overlay', 'baseline']),
    ],
    'Output:': [
      new Option('-J, --json <file>', 'save the run as JSON'),
      new Option('--csv <file>', 'save the results as CSV'),
      new Option('--report <file>', 'write a page of plots'),
      new Option('--overlay <files...>', 'saved runs to plot too; with --report alone, plot only these'),
      new Option('--baseline <file>', 'fail if a median is slower than in this saved run'),
      option('--tolerance <percent>', 'by more than this', amount, '15'),
      new Option('--terminal <stream>').choices(['stdout', 'stderr', 'none']).hideHelp(),
    ],
  };
  for (const [heading, options] of Object.entries(groups))
    for (const each of options) command.addOption(each.helpGroup(heading));
  return command;
}

function sizesOf({ minbytes, maxbytes, stepbytes, stepfactor = 2 }: Options): number[] {
  const first = minbytes ?? Math.min(DEFAULT_MIN_BYTES, maxbytes ?? Infinity);
  const last = maxbytes ?? Math.max(DEFAULT_MAX_BYTES, first);
  if (first > last) refuse(`--minbytes (${first}) is above --maxbytes (${last}).`);
  const next = (bytes: number): number =>
    stepbytes ? bytes + stepbytes : Math.max(bytes + 1, Math.floor(bytes * stepfactor));
  return sizesFrom(first, last, next) ?? refuse(`That is more than ${MAX_SIZES} sizes. Take a larger step.`);
}

export function workloadOf(options: Options): Workload {
  const { operations = ['allreduce'], placement = 'both', iters, timeMs } = options;
  return {
    variants: variantsOf({ ...options, operations }),
    sizes: sizesOf(options),
    placements: placement === 'both' ? ['out', 'in'] : [placement],
    budget: { calls: iters, ms: timeMs ?? (iters === undefined ? DEFAULT_MS : undefined) },
    warmUpCalls: options.warmup_iters,
    checks: options.check,
    ...{ startOffset: 0, unaligned: false, fillRandom: false, refill: false, seed: 0 },
  };
}

/** A tuning row does not depend on the API, type or op, so one of each is measured. */
export function tuningWorkloadOf(options: Options): Workload {
  const tunable = OPERATION_NAMES.filter((name) => OPERATIONS[name].collective && name !== 'barrier');
  const { operations = tunable, api, datatype, op, transport, iters } = options;
  const untunable = operations.find((name) => !tunable.includes(name));
  if (untunable) refuse(`--tune has nothing to choose for ${untunable}. It takes ${tunable.join(', ')}.`);
  if ([api, datatype, op, transport].some((list) => list && list.length > 1))
    refuse('--tune takes one API, type, op and transport.');
  const timeMs = iters === undefined ? TUNING.timeMs : undefined;
  // A root that stays put runs ahead, which hides an algorithm's latency.
  return workloadOf({ ...TUNING, timeMs, root: 'rotate', ...options, operations });
}
