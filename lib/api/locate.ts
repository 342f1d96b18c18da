import { type DataType, type TypedArray, typeOfArray } from '../data-types.js';
import { native } from '../native/core.js';

/** A typed array's type, and its address: 0 if it is empty. */
export function locate(value: unknown, name: string): { type: DataType; address: number } {
  const type = typeOfArray(value);
  if (type === undefined) {
    const kind = Object.prototype.toString.call(value).slice('[object '.length, -1);
    throw new TypeError(`${name} must be a typed array or a Buffer, not ${kind}.`);
  }
  const array = value as TypedArray;
  if (array.length > 0) return { type, address: native.addressOf(array) };
  try {
    (array as Uint8Array).at(0);
  } catch {
    throw new TypeError(`${name} has no memory: its buffer has been detached or has shrunk.`);
  }
  return { type, address: 0 };
}
