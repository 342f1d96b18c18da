/** Checks that ranks hold the same things. They all reach the same verdict, and the communicator stays usable. */
import { createHash } from 'node:crypto';

import type { Communicator } from '../communicator.js';
import { bytesOf, type TypedArray } from '../data-types.js';
import { listRanks, RingwireError } from '../errors.js';
import { describeShapes, Layout, type Shape } from './layout.js';
import { type Calls, runAwaited, runBlocking, type Steps } from './twins.js';

const SAME_MODEL = 'Every rank must build the same model, with the same options.';
const SAME_UPDATES = 'Broadcast the parameters before training, and apply only averaged gradients.';

function hashOf(content: string | Uint8Array): string {
  return createHash('sha256').update(content).digest('hex').slice(0, 16);
}

/** Compares lists of facts, and returns their hash. The culprits are the ranks that differ from the majority. */
export function* checkAlike(
  calls: Calls,
  comm: Communicator,
  facts: readonly string[],
  remedy = SAME_MODEL,
): Steps<string> {
  const hashes = (yield calls.allgatherObject(hashOf(JSON.stringify(facts)))) as string[];
  const votes = new Map<string, number>();
  for (const hash of hashes) votes.set(hash, (votes.get(hash) ?? 0) + 1);
  if (votes.size === 1) return hashes[0];

  const [[usual]] = [...votes].sort(([, a], [, b]) => b - a);
  const culprits = [...hashes.keys()].filter((rank) => hashes[rank] !== usual);
  const pair = [culprits[0], hashes.indexOf(usual)];
  const lists = (yield calls.allgatherObject(pair.includes(comm.rank) ? facts : [])) as string[][];
  let at = 0;
  while (lists[pair[0]][at] === lists[pair[1]][at]) at++;
  const sides = pair.map(
    (rank) => `rank ${rank} on ${comm.hostOf(rank)} has ${lists[rank][at] ?? 'no more'}`,
  );
  const message = `The replicas differ on ${listRanks(culprits)}: ${sides.join(', where ')}. ${remedy}`;
  throw new RingwireError('ERR_MISMATCH', message, culprits);
}

function* compareShapes(calls: Calls, comm: Communicator, shapes: readonly Shape[]): Steps<void> {
  yield* checkAlike(calls, comm, describeShapes(new Layout(shapes).shapes));
}

function compareValues(calls: Calls, comm: Communicator, arrays: readonly TypedArray[]): Steps<string> {
  const facts = checkArrays(arrays).map(
    (array, index) => `tensor ${index} with hash ${hashOf(bytesOf(array))}`,
  );
  return checkAlike(calls, comm, facts, SAME_UPDATES);
}

export function checkArrays(arrays: readonly TypedArray[]): readonly TypedArray[] {
  if (arrays instanceof Array && arrays.every((array) => ArrayBuffer.isView(array))) return arrays;
  throw new TypeError('The tensors must be given as an array of typed arrays.');
}

/** Rejects with `ERR_MISMATCH`, naming the first tensor that differs, unless all ranks give the same shapes. */
export function checkShapes(comm: Communicator, shapes: readonly Shape[]): Promise<void> {
  return runAwaited(comm, (calls) => compareShapes(calls, comm, shapes));
}

export function checkShapesSync(comm: Communicator, shapes: readonly Shape[]): void {
  runBlocking(comm, (calls) => compareShapes(calls, comm, shapes));
}

/** Rejects with `ERR_MISMATCH` unless all ranks hold the same bits. Resolves to a hash of this rank's. */
export function checkReplicas(comm: Communicator, arrays: readonly TypedArray[]): Promise<string> {
  return runAwaited(comm, (calls) => compareValues(calls, comm, arrays));
}

export function checkReplicasSync(comm: Communicator, arrays: readonly TypedArray[]): string {
  return runBlocking(comm, (calls) => compareValues(calls, comm, arrays));
}
