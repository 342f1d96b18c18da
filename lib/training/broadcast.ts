import type { Communicator } from '../communicator.js';
import { TYPE_NAMES, type TypedArray, typeOfArray } from '../data-types.js';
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

/** An array's type and length, or any other value as it is. */
type Outline =
  | { array: string; length: number }
  | { list: Outline[] }
  | { record: [string, Outline][] }
  | { value: unknown };

function outline(value: unknown, arrays: TypedArray[]): Outline {
  if (typeOfArray(value) !== undefined && !Buffer.isBuffer(value)) {
    const array = value as Uint8Array;
    arrays.push(array);
    return { array: array[Symbol.toStringTag], length: array.length };
  }
  if (Array.isArray(value)) return { list: Array.from(value, (item) => outline(item, arrays)) };
  if (value == null || Object.getPrototypeOf(value) !== Object.prototype) return { value };
  return { record: Object.entries(value).map(([key, item]) => [key, outline(item, arrays)]) };
}

function build(node: Outline, arrays: TypedArray[]): unknown {
  if ('value' in node) return node.value;
  if ('list' in node) return node.list.map((item) => build(item, arrays));
  if ('record' in node)
    return Object.fromEntries(node.record.map(([key, item]) => [key, build(item, arrays)]));
  const types = globalThis as unknown as Record<string, new (length: number) => TypedArray>;
  arrays.push(new types[node.array](node.length));
  return arrays.at(-1);
}

/**
 * Gives every rank the root's state: nested objects and lists of typed arrays and other values, such as an
 * optimizer's slots and step count. The other ranks need have none yet. Unlike an object, it has no size limit.
 */
export async function broadcastState<T>(
  comm: Communicator,
  state: T | undefined,
  options?: RootOption,
): Promise<T> {
  const arrays: TypedArray[] = [];
  const isRoot = comm.rank === (options?.root ?? 0);
  const root = await comm.broadcastObject(isRoot ? outline(state, arrays) : undefined, options);
  const result = isRoot ? state : build(root, arrays);
  for (const array of arrays) await comm.broadcast(array, options);
  return result as T;
}
