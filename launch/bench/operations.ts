/** What can be measured: how each call is made, how large its arrays are, and what its result must be. */
import type { Collective } from '../../lib/algorithms/plan.js';
import { firstRanks } from '../../lib/algorithms/topology.js';
import type { TypedArray } from '../../lib/index.js';

export interface Seat {
  readonly rank: number;
  readonly size: number;
  readonly root: number;
  readonly count: number;
}

/** `count` elements of a result: the fold of these ranks' inputs, each from element `offset` on. */
export interface Block {
  readonly ranks: readonly number[];
  readonly offset: number;
}

export interface Arguments extends Seat {
  /** A communicator's method by its awaited name, in the form being measured. */
  readonly method: (name: string) => (...args: unknown[]) => unknown;
  readonly awaited: boolean;
  readonly data: TypedArray;
  /** `data` itself when in place. */
  readonly out: TypedArray;
  /** `op`, `dtype` and `root`, where they apply. */
  readonly options: object;
}

export interface Operation {
  /** The row of the selection table that serves it. */
  readonly collective?: Collective;
  readonly reduces?: boolean;
  readonly rooted?: boolean;
  readonly inPlace?: boolean;
  /** Which array holds a chunk for every rank. */
  readonly chunked?: 'input' | 'output' | 'both';
  /** It returns copies of values, in place of filling `out`. */
  readonly objects?: boolean;
  /** Its ranks work in pairs. */
  readonly paired?: boolean;
  /** The time of one call is divided by this. */
  readonly legs?: number;
  /** busbw over algbw, where that is not 1. */
  readonly busFactor?: (size: number) => number;
  bind(args: Arguments): () => unknown;
  expect(seat: Seat): Block[];
}

const from = (rank: number, offset = 0): Block => ({ ranks: [rank], offset });
const fold = (ranks: number, offset = 0): Block[] => [{ ranks: firstRanks(ranks), offset }];
const fromEach = (size: number, offset = 0): Block[] => firstRanks(size).map((rank) => from(rank, offset));
const allButOwn = (size: number): number => (size - 1) / size;

function collective(
  name: Collective,
  method: string = name,
  extra = {},
): Pick<Operation, 'collective' | 'bind'> {
  return {
    collective: name,
    bind({ method: methodOf, data, out, options }) {
      const call = methodOf(method);
      // With no `out`, an alltoall would allocate its result.
      const given = { ...options, ...extra, ...((out !== data || name === 'alltoall') && { out }) };
      const passed = Object.keys(given).length > 0 ? given : undefined;
      return () => call(data, passed);
    },
  };
}

/** The first half of the ranks lead, each to its like in the second half. An odd last rank has no partner. */
function pairOf({ rank, size }: Seat): { partner: number; leads: boolean } | undefined {
  const half = Math.floor(size / 2);
  if (rank >= 2 * half) return undefined;
  return rank < half ? { partner: rank + half, leads: true } : { partner: rank - half, leads: false };
}

/** A rank's send and receive, in the order that it makes them. */
function messagesOf(args: Arguments): (() => unknown)[] {
  const { method, data, out, options } = args;
  const pair = pairOf(args);
  if (!pair) return [() => undefined, () => undefined];
  const [send, recv] = [method('send'), method('recv')];
  const both = [() => send(data, pair.partner, options), () => recv(out, pair.partner, options)];
  return pair.leads ? both : both.reverse();
}

const TABLE = {
  allreduce: {
    ...collective('allreduce'),
    reduces: true,
    inPlace: true,
    busFactor: (size) => 2 * allButOwn(size),
    expect: ({ size }) => fold(size),
  },
  broadcast: { ...collective('broadcast'), rooted: true, inPlace: true, expect: ({ root }) => [from(root)] },
  reduce: {
    ...collective('reduce'),
    reduces: true,
    rooted: true,
    inPlace: true,
    expect: ({ rank, root, size }) => (rank === root ? fold(size) : []),
  },
  allgather: {
    ...collective('allgather'),
    chunked: 'output',
    busFactor: allButOwn,
    expect: ({ size }) => fromEach(size),
  },
  'reduce-scatter': {
    ...collective('reduceScatter'),
    reduces: true,
    chunked: 'input',
    busFactor: allButOwn,
    expect: ({ rank, size, count }) => fold(size, rank * count),
  },
  alltoall: {
    ...collective('alltoall'),
    inPlace: true,
    chunked: 'both',
    busFactor: allButOwn,
    expect: ({ rank, size, count }) => fromEach(size, rank * count),
  },
  gather: {
    ...collective('gather'),
    rooted: true,
    chunked: 'output',
    busFactor: allButOwn,
    expect: ({ rank, root, size }) => (rank === root ? fromEach(size) : []),
  },
  scatter: {
    ...collective('scatter'),
    rooted: true,
    chunked: 'input',
    busFactor: allButOwn,
    expect: ({ rank, root, count }) => [from(root, rank * count)],
  },
  scan: { ...collective('scan'), reduces: true, inPlace: true, expect: ({ rank }) => fold(rank + 1) },
  'exclusive-scan': {
    ...collective('exclusiveScan', 'scan', { exclusive: true }),
    reduces: true,
    inPlace: true,
    expect: ({ rank }) => fold(rank),
  },
  barrier: { collective: 'barrier', bind: ({ method }) => method('barrier'), expect: () => [] },
  sendrecv: {
    bind({ method, data, out, options, rank, size }) {
      const [call, next, previous] = [method('sendrecv'), (rank + 1) % size, (rank + size - 1) % size];
      return () => call(data, next, out, previous, options);
    },
    expect: ({ rank, size }) => [from((rank + size - 1) % size)],
  },
  latency: {
    paired: true,
    legs: 2,
    bind(args) {
      const [first, second] = messagesOf(args);
      return args.awaited ? async () => (await first(), second()) : () => (first(), second());
    },
    expect(seat) {
      const pair = pairOf(seat);
      return pair ? [from(pair.partner)] : [];
    },
  },
  bandwidth: {
    paired: true,
    bind: (args) => messagesOf(args)[0],
    expect(seat) {
      const pair = pairOf(seat);
      return pair && !pair.leads ? [from(pair.partner)] : [];
    },
  },
  'broadcast-object': {
    rooted: true,
    objects: true,
    bind({ method, data, root }) {
      const [call, options] = [method('broadcastObject'), { root }];
      return () => call(data, options);
    },
    expect: ({ root }) => [from(root)],
  },
  'allgather-object': {
    objects: true,
    chunked: 'output',
    busFactor: allButOwn,
    bind({ method, data }) {
      const call = method('allgatherObject');
      return () => call(data);
    },
    expect: ({ size }) => fromEach(size),
  },
} satisfies Record<string, Operation>;

export type OperationName = keyof typeof TABLE;
export const OPERATIONS: Readonly<Record<OperationName, Operation>> = TABLE;
export const OPERATION_NAMES = Object.keys(TABLE) as OperationName[];
