import type { Communicator } from '../communicator.js';
import { TYPE_NAMES, type TypedArray, typeOfArray } from '../data-types.js';
import { blankSnapshot, stateOf, viewOf } from '../recovery/snapshot.js';
import { checkAlike, checkArrays } from './agreement.js';
import { type Calls, runAwaited, runBlocking, type Steps } from './twins.js';

export interface RootOption {
  /** 0 unless given. */
  root?: number;
}

function* overwrite(
  calls: Calls,
  comm: Communicator,
  arrays: readonly TypedArray[],
  options?: RootOption,
): Steps<void> {
  const facts = checkArrays(arrays).map(
    (array, index) => `tensor ${index} of ${array.length} ${TYPE_NAMES[typeOfArray(array)!]}`,
  );
  yield* checkAlike(calls, comm, facts);
  for (const array of arrays) yield calls.broadcast(array, options);
}

/** Overwrites parameters, or an optimizer's arrays, with the root's. */
export function broadcastParameters(
  comm: Communicator,
  arrays: readonly TypedArray[],
  options?: RootOption,
): Promise<void> {
  return runAwaited(comm, (calls) => overwrite(calls, comm, arrays, options));
}

export function broadcastParametersSync(
  comm: Communicator,
  arrays: readonly TypedArray[],
  options?: RootOption,
): void {
  runBlocking(comm, (calls) => overwrite(calls, comm, arrays, options));
}

/**
 * Gives every rank the root's state: nested objects and lists of typed arrays and other values, such as an
 * optimizer's slots and step count. The other ranks need have none yet. Unlike an object, it has no size limit.
 */
export async function broadcastState<T extends object>(
  comm: Communicator,
  state: T | undefined,
  options?: RootOption,
): Promise<T> {
  const own = comm.rank === (options?.root ?? 0) ? viewOf(state) : undefined;
  const outline = await comm.broadcastObject(own?.outline, options);
  const snapshot = own ?? blankSnapshot(outline);
  for (const array of snapshot.arrays) await comm.broadcast(array, options);
  return own ? state! : (stateOf(snapshot) as T);
}
