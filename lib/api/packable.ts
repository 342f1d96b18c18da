/**
 * msgpackr knows a value by its constructor. Left alone, it sends a subclass of Map, or one from another realm
 * such as a test runner's, as an empty object, and it has no form for a few other values.
 */
import { types } from 'node:util';

import { addExtension } from '../msgpack.js';

import { bytesOf, constructorOf } from '../data-types.js';

const REVIVERS = {
  negativeZero: () => -0,
  utf16: (bytes: Buffer) => bytes.toString('utf16le'),
  float16: (bytes: Uint8Array) =>
    new (constructorOf('Float16Array'))(bytes.buffer as ArrayBuffer, 0, bytes.length / 2),
  error: ([error, fields]: [Error, object]) => Object.assign(error, fields),
};

class Special {
  constructor(
    readonly kind: keyof typeof REVIVERS,
    readonly content?: unknown,
  ) {}
}

addExtension({
  Class: Special,
  // The table is the whole process's, and programs number their own extensions from 1.
  type: 0x5f,
  write: ({ kind, content }: Special) => [kind, content],
  read: ([kind, content]: [Special['kind'], never]) => REVIVERS[kind](content),
});

const LONE_SURROGATE = /\p{Surrogate}/u;

/** A copy of the value's structure, made only of what msgpackr keeps. It shares the value's typed arrays. */
export function toPackable(root: unknown): unknown {
  const copies = new Map<object, unknown>();

  function visit(value: unknown): unknown {
    if (typeof value === 'function') throw new TypeError('it holds a function');
    if (typeof value === 'string' && LONE_SURROGATE.test(value))
      return new Special('utf16', Buffer.from(value, 'utf16le'));
    if (typeof value !== 'object' || value === null)
      return Object.is(value, -0) ? new Special('negativeZero') : value;
    if (!copies.has(value)) copies.set(value, copy(value));
    return copies.get(value);
  }

  /** A container is remembered before it is filled, since it may hold itself. */
  function remember<T>(value: object, empty: T): T {
    copies.set(value, empty);
    return empty;
  }

  function copyFields(value: object, fields: Record<string, unknown>): object {
    for (const [key, field] of Object.entries(value)) {
      // msgpackr would rename these.
      if (key === '__proto__' || LONE_SURROGATE.test(key))
        throw new TypeError(`it has the key ${JSON.stringify(key)}`);
      fields[key] = visit(field);
    }
    return fields;
  }

  function copyError(value: Error): Special {
    const error = remember(value, Object.assign(new Error(value.message), { name: value.name }));
    const fields: Record<string, unknown> = { stack: value.stack, cause: visit(value.cause) };
    if ('errors' in value) fields.errors = visit(value.errors);
    return new Special('error', [error, copyFields(value, fields)]);
  }

  function copy(value: object): unknown {
    if (Array.isArray(value)) {
      const items = remember(value, [] as unknown[]);
      for (const item of value) items.push(visit(item));
      return items;
    }
    if (Object.getPrototypeOf(value) === Object.prototype) return copyFields(value, remember(value, {}));
    if (ArrayBuffer.isView(value)) return copyView(value);
    if (types.isMap(value)) {
      const map = remember(value, new Map());
      for (const [key, item] of value) map.set(visit(key), visit(item));
      return map;
    }
    if (types.isSet(value)) {
      const set = remember(value, new Set());
      for (const item of value) set.add(visit(item));
      return set;
    }
    if (types.isDate(value)) return new Date(value);
    if (types.isRegExp(value)) return new RegExp(value);
    if (types.isAnyArrayBuffer(value)) return new Uint8Array(value).slice().buffer;
    if (types.isBoxedPrimitive(value)) return visit(value.valueOf());
    if (types.isNativeError(value) || value instanceof Error) return copyError(value);
    if (types.isPromise(value)) throw new TypeError('it holds a promise');
    if (types.isWeakMap(value) || types.isWeakSet(value)) throw new TypeError('it holds a weak collection');
    const json = (value as { toJSON?: unknown }).toJSON;
    const standIn: unknown = typeof json === 'function' ? json.call(value) : value;
    return standIn === value ? copyFields(value, remember(value, {})) : visit(standIn);
  }

  return visit(root);
}

function copyView(view: ArrayBufferView): unknown {
  if (Buffer.isBuffer(view)) return view;
  const { buffer, byteOffset, byteLength } = view;
  const name = (view as Uint8Array)[Symbol.toStringTag] as string;
  if (name === 'Float16Array') return new Special('float16', bytesOf(view));
  if (name === 'DataView') return new DataView(buffer, byteOffset, byteLength);
  const Type = constructorOf(name);
  return new Type(buffer as ArrayBuffer, byteOffset, byteLength / Type.BYTES_PER_ELEMENT);
}
