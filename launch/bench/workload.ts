/** What a run is asked to measure, as plain data that rank 0 hands to the others. */
import { handles, keepsOrder } from '../../lib/algorithms/catalogue.js';
import { ALGORITHM_NAMES } from '../../lib/algorithms/select.js';
import { DataType, isHalf, Op, OP_NAMES, type OpName, TYPE_NAMES } from '../../lib/data-types.js';
import { RingwireError } from '../../lib/errors.js';
import type { AlgorithmName } from '../../lib/index.js';
import { byteSize, type Kind } from '../../lib/setting-kinds.js';
import { resolveSettings, TRANSPORTS } from '../../lib/settings.js';
import { OPERATION_NAMES, type OperationName, OPERATIONS } from './operations.js';

/** `thread` is awaited, with `progress: 'thread'`. `alloc` is Sync, on memory from `alloc()`. */
export const APIS = ['sync', 'await', 'thread', 'alloc'] as const;
export type Api = (typeof APIS)[number];
export type TypeName = (typeof TYPE_NAMES)[number];
export type Placement = 'out' | 'in';
export type Transport = 'auto' | (typeof TRANSPORTS)[number];

/** When measuring stops: at the first limit that is reached. */
export interface Budget {
  readonly calls?: number;
  readonly ms?: number;
}

/** How arrays are laid out and filled. */
export interface BufferOptions {
  /** From `alloc()`, whatever the API. */
  readonly registered?: boolean;
  readonly startOffset: number;
  readonly unaligned: boolean;
  readonly fillRandom: boolean;
  readonly refill: boolean;
  readonly seed: number;
}

/** One table of results. Undefined stands for "does not apply" or "as the settings say". */
export interface Variant {
  readonly operation: OperationName;
  readonly api: Api;
  readonly type: TypeName;
  readonly op: OpName | undefined;
  readonly root: number | 'rotate' | undefined;
  readonly algorithm: AlgorithmName | undefined;
  readonly transport: Transport | undefined;
}

export interface Workload extends BufferOptions {
  readonly name?: string;
  readonly variants: readonly Variant[];
  readonly sizes: readonly number[];
  readonly placements: readonly Placement[];
  /** For each size and placement. */
  readonly budget: Budget;
  /** For a variant's sizes and placements together, in place of `budget`. */
  readonly total?: { readonly bytes?: number; readonly ms?: number };
  readonly warmUpCalls?: number;
  readonly checks: number;
  /** All, unless given. */
  readonly ranks?: readonly number[];
  readonly numaNode?: number;
  /** Where a job file asks for what a host may lack. */
  readonly lines?: { readonly transport: string; readonly numaNode: string };
}

export interface Choices {
  readonly operations: readonly OperationName[];
  readonly api: readonly Api[];
  readonly datatype: readonly TypeName[];
  readonly op: readonly OpName[];
  readonly root?: number | 'rotate';
  readonly algorithm?: readonly AlgorithmName[];
  readonly transport?: readonly Transport[];
}

export function refuse(message: string): never {
  throw new RingwireError('ERR_CONFIG', message);
}

/** One name, several with commas, or `all`. Case, `-` and `_` do not count, so nccl-tests' all_reduce works. */
function listOf<T extends string>(
  names: readonly T[],
  aliases: Record<string, T> = {},
  all = names,
): Kind<readonly T[]> {
  const bare = (name: string): string => name.toLowerCase().replace(/[-_\s]/g, '');
  const known = new Map([...names.map((name) => [bare(name), name] as const), ...Object.entries(aliases)]);
  return {
    expected: `all, or any of ${names.join(', ')}`,
    parse(value) {
      const words = String(value).split(',').map(bare);
      const list = words.flatMap((word): readonly (T | undefined)[] =>
        word === 'all' ? all : [known.get(word)],
      );
      return list.includes(undefined) ? undefined : ([...new Set(list)] as T[]);
    },
  };
}

export const BYTES = byteSize(0, 2 ** 40, 1);

export const LISTS = {
  operations: listOf(OPERATION_NAMES),
  // A process has one kind of progress, so `thread` takes a run of its own.
  api: listOf<Api>(APIS, {}, ['sync', 'await', 'alloc']),
  datatype: listOf(TYPE_NAMES.slice(0, DataType.ObjectLength), {
    ...{ half: 'float16', float: 'float32', double: 'float64' },
    ...{ int64: 'bigint64', uint64: 'biguint64' },
  }),
  op: listOf(OP_NAMES),
  algorithm: listOf(ALGORITHM_NAMES),
  transport: listOf<Transport>(['auto', ...TRANSPORTS], {}, TRANSPORTS),
};

export const MAX_SIZES = 10_000;

/** Undefined past MAX_SIZES. */
export function sizesFrom(
  first: number,
  last: number,
  next: (bytes: number) => number,
): number[] | undefined {
  const sizes: number[] = [];
  for (let bytes = first; bytes <= last; bytes = next(bytes))
    if (sizes.push(bytes) > MAX_SIZES) return undefined;
  return sizes;
}

/** Why a combination does not exist. */
export function objectionTo(
  { operation, type, op, algorithm }: Variant,
  reproducible = false,
): string | undefined {
  const { collective } = OPERATIONS[operation];
  const dataType: DataType = TYPE_NAMES.indexOf(type);
  const opIndex: Op = OP_NAMES.indexOf(op ?? 'sum');
  if (opIndex >= Op.Avg && dataType >= DataType.Float32 !== (opIndex === Op.Avg))
    return `${type} has no op ${op}`;
  if (algorithm === undefined || collective === undefined) return undefined;
  if (!handles(collective, algorithm, false)) {
    const names = ALGORITHM_NAMES.filter((name) => handles(collective, name, false));
    return `${operation} has no algorithm ${algorithm}, only ${names.join(', ')}`;
  }
  return (reproducible || isHalf(dataType)) && !keepsOrder(collective, algorithm)
    ? `the ${algorithm} ${operation} cannot fold in rank order, as reproducible and 16-bit floats need`
    : undefined;
}

/** Every combination that exists. An operation that is left with none is an error. */
export function variantsOf(choices: Choices): Variant[] {
  const { reproducible } = resolveSettings();
  return choices.operations.flatMap((operation) => {
    const { collective, reduces, rooted } = OPERATIONS[operation];
    const dimensions = {
      transport: choices.transport,
      api: choices.api,
      algorithm: collective && choices.algorithm,
      type: operation === 'barrier' ? choices.datatype.slice(0, 1) : choices.datatype,
      op: reduces ? choices.op : undefined,
    };
    const variants = Object.entries(dimensions).reduce(
      (partial, [name, values]) =>
        partial.flatMap((variant) => (values ?? [undefined]).map((value) => ({ ...variant, [name]: value }))),
      [{ operation, root: rooted ? (choices.root ?? 0) : undefined } as Variant],
    );
    const possible = variants.filter((variant) => objectionTo(variant, reproducible) === undefined);
    return possible.length > 0
      ? possible
      : refuse(`Nothing to measure: ${objectionTo(variants[0], reproducible)}.`);
  });
}
