/** What ranks must agree on about a collective, packed into the stamp of each of its slices. */
import { COLLECTIVES } from './algorithms/plan.js';
import { ALGORITHM_NAMES } from './algorithms/select.js';
import { DataType, OP_NAMES, TYPE_NAMES } from './data-types.js';
import type { Fault } from './errors.js';
import { Header, type Stamp } from './transports/link.js';

/** The first are the indices of COLLECTIVES. */
export const enum Kind {
  Barrier,
  Allreduce,
  Broadcast,
  Reduce,
  Scan,
  ExclusiveScan,
  Allgather,
  ReduceScatter,
  Alltoall,
  Gather,
  Scatter,
  /** A collective with bad arguments. It moves nothing, but uses up its number. */
  Refused,
  Send,
  Receive,
}

/** `Stamp.shape` has four bits each for the kind, type, op and algorithm, then the high bits of the count. */
export const enum Shape {
  Type = 4,
  Op = 8,
  Algorithm = 12,
  CountHigh = 16,
  Field = 15,
  CountLowRange = 0x100000000,
}

export function packShape(kind: number, type: number, op: number, count: number): number {
  const high = count < Shape.CountLowRange ? 0 : (count / Shape.CountLowRange) << Shape.CountHigh;
  return kind | (type << Shape.Type) | (op << Shape.Op) | high;
}

export function countOf({ shape, count }: Stamp): number {
  return (shape >>> Shape.CountHigh) * Shape.CountLowRange + (count >>> 0);
}

export function readStamp(words: Int32Array, at: number): Stamp {
  return {
    call: words[at + Header.Call],
    shape: words[at + Header.Shape],
    count: words[at + Header.Count],
    root: words[at + Header.Root],
    digest: words[at + Header.Digest],
  };
}

export function sameCall(a: Stamp, b: Stamp): boolean {
  return a.shape === b.shape && a.count === b.count && a.root === b.root && a.digest === b.digest;
}

/** Never 0, which stands for equal chunks. */
export function digestCounts(counts: readonly number[]): number {
  let digest = 0;
  for (const count of counts) {
    digest = Math.imul(digest ^ count, 0x9e3779b1) + Math.floor(count / Shape.CountLowRange) + 1;
    digest = Math.imul(digest ^ (digest >>> 15), 0x85ebca6b);
    digest ^= digest >>> 13;
  }
  return digest || 1;
}

export const REDUCING: readonly Kind[] = [
  Kind.Allreduce,
  Kind.Reduce,
  Kind.Scan,
  Kind.ExclusiveScan,
  Kind.ReduceScatter,
];
export const ROOTED: readonly Kind[] = [Kind.Broadcast, Kind.Reduce, Kind.Gather, Kind.Scatter];

/** Such as "call 7, allreduce(1024 float32, op sum) by ring". */
export function describeCall(stamp: Stamp): string {
  const [kind, type, op, algorithm] = [0, Shape.Type, Shape.Op, Shape.Algorithm].map(
    (shift) => (stamp.shape >> shift) & Shape.Field,
  );
  const number = `call ${stamp.call >>> 0}`;
  if (kind === Kind.Refused) return `${number}, which was refused for its arguments`;
  if (kind === Kind.Barrier) return `${number}, barrier()`;
  if (kind === Kind.Allgather && op !== 0) return `${number}, split()`;
  const objects = type >= DataType.ObjectLength;
  let elements = `${countOf(stamp)} ${TYPE_NAMES[type]}`;
  if (kind >= Kind.Allgather) {
    if (stamp.digest === 0) elements += ' a rank';
    else if (kind === Kind.Alltoall) elements = `${TYPE_NAMES[type]}, with counts`;
    else elements += `, counts #${(stamp.digest >>> 0).toString(16)}`;
  }
  const parts = [
    ...(objects ? [] : [elements]),
    ...(REDUCING.includes(kind) ? [`op ${OP_NAMES[op]}`] : []),
    ...(ROOTED.includes(kind) ? [`root ${stamp.root}`] : []),
  ];
  return `${number}, ${COLLECTIVES[kind]}${objects ? 'Object' : ''}(${parts.join(', ')}) by ${ALGORITHM_NAMES[algorithm]}`;
}

export interface Party {
  readonly rank: number;
  readonly hostName: string;
}

export function nameOf({ rank, hostName }: Party): string {
  return `rank ${rank} on ${hostName}`;
}

/** Each side is a rank and what it did. */
export function mismatch(a: [Party, string], b: [Party, string], remedy: string): Fault {
  const sides = [a, b].sort(([x], [y]) => x.rank - y.rank);
  const calls = sides.map(([party, call]) => `${nameOf(party)} made ${call}`).join(', but ');
  const ranks = [...new Set(sides.map(([party]) => party.rank))];
  return { code: 'ERR_MISMATCH', message: `Ranks disagree: ${calls}. ${remedy}`, ranks };
}

export function callMismatch(a: Party, aCall: Stamp, b: Party, bCall: Stamp): Fault {
  const remedy = 'Every rank must make the same collectives, in the same order, with the same arguments.';
  return mismatch([a, describeCall(aCall)], [b, describeCall(bCall)], remedy);
}
