import { DataType, type TypedArray, typeOfArray } from '../data-types.js';
import { native } from '../native/core.js';

/** Remembering an array keeps its buffer alive, and pays only where the call itself is short. */
const MAX_REMEMBERED_BYTES = 64 * 1024;

class Location {
  array: TypedArray | undefined = undefined;
  type = DataType.Uint8;
  /** 0 for an empty array. */
  address = 0;
  promise: Promise<unknown> | undefined = undefined;
}

const remembered = { older: new Location(), newer: new Location() };
const unremembered = new Location();

/**
 * A typed array's type and address, good until the next call of this function. Asking the addon takes a
 * third of a small allreduce's time, so the last two small arrays are remembered: memory never moves under
 * an array, it can only go away, and then the array's length is 0.
 */
export function locate(value: unknown, name: string): Readonly<Location> {
  const { newer, older } = remembered;
  const known = value === newer.array ? newer : older;
  if (value === known.array && value !== undefined && known.array!.length > 0) return known;
  return lookUp(value, name);
}

/** `Promise.resolve`, which is slow to find that a typed array has no `then`, with the promise remembered too. */
export function promiseOf(value: unknown): Promise<unknown> {
  const known = value === remembered.newer.array ? remembered.newer : remembered.older;
  return value === known.array ? (known.promise ??= Promise.resolve(value)) : Promise.resolve(value);
}

function lookUp(value: unknown, name: string): Location {
  const type = typeOfArray(value);
  if (type === undefined) {
    const kind = Object.prototype.toString.call(value).slice('[object '.length, -1);
    throw new TypeError(`${name} must be a typed array or a Buffer, not ${kind}.`);
  }
  const array = value as TypedArray;
  const empty = array.length === 0;
  if (empty) checkAttached(array, name);
  let location = unremembered;
  if (!empty && array.byteLength <= MAX_REMEMBERED_BYTES && array.buffer.byteLength <= MAX_REMEMBERED_BYTES) {
    location = remembered.older;
    remembered.older = remembered.newer;
    remembered.newer = location;
    location.array = array;
    location.promise = undefined;
  }
  location.type = type;
  location.address = empty ? 0 : native.addressOf(array);
  return location;
}

function checkAttached(array: TypedArray, name: string): void {
  try {
    (array as Uint8Array).at(0);
  } catch {
    throw new TypeError(`${name} has no memory: its buffer has been detached or has shrunk.`);
  }
}
