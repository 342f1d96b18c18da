import { Packr } from '../msgpack.js';

import { toPackable } from './packable.js';

export const MAX_OBJECT_BYTES = 256 * 2 ** 20;

const packr = new Packr({ structuredClone: true, useBigIntExtension: true });

export function packObject(value: unknown): Uint8Array {
  let packed: Uint8Array;
  try {
    packed = packr.pack(toPackable(value));
  } catch (cause) {
    throw new TypeError(`The value cannot be sent: ${(cause as Error).message}.`, { cause });
  }
  // msgpackr keeps its buffer, at the largest size it has needed.
  if (packed.length > 2 ** 20) packr.useBuffer(Buffer.allocUnsafeSlow(8192));
  if (packed.length <= MAX_OBJECT_BYTES) return packed;
  throw new RangeError(
    `The value packs to ${packed.length} bytes, past the limit of ${MAX_OBJECT_BYTES}. Send large arrays with the array calls.`,
  );
}

export function unpackObject(packed: Uint8Array): unknown {
  return packr.unpack(Buffer.from(packed.buffer, packed.byteOffset, packed.length));
}
