import { DefaultDeserializer, serialize } from 'node:v8';

import { type TypedArray, typeOfArray } from '../data-types.js';

/** Typed arrays are handled in pieces, since Node's I/O and byte views stop at 2 or 4 GiB. */
const PIECE_BYTES = 2 ** 26;
/** Kept whole, and replaced on a restore. Other classes would come back without their methods. */
const COPYABLE: unknown[] = [Map, Set, Date, RegExp, ArrayBuffer, DataView];

type Tree = Record<string, unknown>;

/** All of a state but the contents of its typed arrays. */
interface Outline {
  readonly tree: Tree;
  readonly arrays: { type: string; length: number; paths: string[][] }[];
}

/** A state as bytes. */
export interface Snapshot {
  readonly outline: Uint8Array;
  readonly arrays: readonly TypedArray[];
}

declare module 'v8' {
  interface DefaultDeserializer {
    _readHostObject(): ArrayBufferView;
  }
}

/** Node's own makes views of the bytes that it reads, through which a step would change the commit. */
class CopyingDeserializer extends DefaultDeserializer {
  override _readHostObject(): ArrayBufferView {
    const view = super._readHostObject();
    const bytes = view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength);
    if (Buffer.isBuffer(view)) return Buffer.from(bytes);
    return new (view.constructor as new (bytes: ArrayBufferLike) => ArrayBufferView)(bytes);
  }
}

function parse(outline: Uint8Array): Outline {
  const reader = new CopyingDeserializer(outline);
  reader.readHeader();
  return reader.readValue() as Outline;
}

export function* piecesOf(arrays: readonly TypedArray[]): Generator<Uint8Array> {
  for (const { buffer, byteOffset, byteLength } of arrays) {
    for (let at = 0; at < byteLength; at += PIECE_BYTES)
      yield new Uint8Array(buffer, byteOffset + at, Math.min(PIECE_BYTES, byteLength - at));
  }
}

function isTree(value: unknown): value is Tree {
  if (typeof value !== 'object' || value === null) return false;
  return [Object.prototype, Array.prototype, null].includes(Object.getPrototypeOf(value) as object);
}

function typeOf(array: TypedArray): string {
  return Buffer.isBuffer(array) ? 'Buffer' : (array as Uint8Array)[Symbol.toStringTag];
}

function create({ type, length }: { type: string; length: number }): TypedArray {
  if (type === 'Buffer') return Buffer.alloc(length);
  return new (globalThis as unknown as Record<string, new (length: number) => TypedArray>)[type](length);
}

function fits(array: unknown, { type, length }: { type: string; length: number }): array is TypedArray {
  return (
    typeOfArray(array) !== undefined &&
    typeOf(array as TypedArray) === type &&
    (array as TypedArray).length === length
  );
}

function copy(from: TypedArray, to: TypedArray): TypedArray {
  (to as Uint8Array).set(from as Uint8Array);
  return to;
}

/** Also for a key such as `__proto__`. */
function put(tree: Tree, key: string, value: unknown): void {
  if (Object.hasOwn(tree, key)) tree[key] = value;
  else Object.defineProperty(tree, key, { value, enumerable: true, writable: true, configurable: true });
}

function childOf(tree: unknown, key: string): unknown {
  return isTree(tree) && Object.hasOwn(tree, key) ? tree[key] : undefined;
}

/** A snapshot that shares the state's typed arrays. */
export function viewOf(state: unknown): Snapshot {
  if (!isTree(state)) throw new TypeError('state must be a plain object of typed arrays and plain values.');
  const paths = new Map<TypedArray, string[][]>();
  const path: string[] = [];
  const ancestors = new Set<unknown>();
  const refuse = (why: string): never => {
    throw new TypeError(`${['state', ...path].join('.')} ${why}. State holds typed arrays and plain values.`);
  };
  const checked = new Set<unknown>();
  const checkCopyable = (value: unknown): void => {
    if (Object(value) !== value && typeof value !== 'symbol') return;
    if (typeOfArray(value) !== undefined || checked.has(value)) return;
    checked.add(value);
    const { constructor } = value as object;
    if (isTree(value)) Object.values(value).forEach(checkCopyable);
    else if (!COPYABLE.includes(constructor))
      refuse(`${checked.size > 1 ? 'holds' : 'is'} a ${constructor?.name}`);
    else if (value instanceof Map || value instanceof Set) [...value].forEach(checkCopyable);
  };
  /** An object that is held in two places stays one. */
  const twins = new Map<Tree, Tree>();
  const strip = (value: unknown): unknown => {
    if (typeOfArray(value) !== undefined) {
      paths.set(value as TypedArray, [...(paths.get(value as TypedArray) ?? []), [...path]]);
      return null;
    }
    if (!isTree(value)) {
      checkCopyable(value);
      if (checked.size > 0) checked.clear();
      return value;
    }
    if (ancestors.has(value)) refuse('holds itself');
    if (twins.has(value)) return twins.get(value);
    ancestors.add(value);
    const stripped = (Array.isArray(value) ? new Array<unknown>(value.length) : {}) as Tree;
    for (const key of Object.keys(value)) {
      path.push(key);
      put(stripped, key, strip(value[key]));
      path.pop();
    }
    ancestors.delete(value);
    twins.set(value, stripped);
    return stripped;
  };
  const tree = strip(state) as Tree;
  const arrays = [...paths].map(([array, paths]) => ({ type: typeOf(array), length: array.length, paths }));
  return { outline: serialize({ tree, arrays } satisfies Outline), arrays: [...paths.keys()] };
}

/** A copy of the state, in the arrays of a snapshot that is no longer needed where they fit. */
export function takeSnapshot(state: unknown, spent?: Snapshot): Snapshot {
  const { outline, arrays } = viewOf(state);
  const copies = arrays.map((array, index) => {
    const [shape, old] = [{ type: typeOf(array), length: array.length }, spent?.arrays[index]];
    return copy(array, fits(old, shape) ? old : create(shape));
  });
  return { outline, arrays: copies };
}

/** A snapshot whose arrays are still to be filled. */
export function blankSnapshot(outline: Uint8Array): Snapshot {
  return { outline, arrays: parse(outline).arrays.map(create) };
}

function rebuild(
  snapshot: Snapshot,
  arrayFor: (saved: TypedArray, shape: Outline['arrays'][0]) => TypedArray,
): Tree {
  const { tree, arrays } = parse(snapshot.outline);
  arrays.forEach((shape, index) => {
    const array = arrayFor(snapshot.arrays[index], shape);
    for (const path of shape.paths) put(path.slice(0, -1).reduce(childOf, tree) as Tree, path.at(-1)!, array);
  });
  return tree;
}

/** A state that shares the snapshot's arrays. */
export function stateOf(snapshot: Snapshot): object {
  return rebuild(snapshot, (saved) => saved);
}

/** Makes `state` as it was. Its objects and typed arrays stay the same ones, where they still fit. */
export function restore(state: object, snapshot: Snapshot): void {
  const reused = new Set<unknown>();
  const reuse = (value: unknown): boolean => !reused.has(value) && reused.add(value).has(value);
  const merged = new Map<unknown, Tree>();
  const merge = (target: Tree, source: Tree): Tree => {
    merged.set(source, target);
    for (const key of Object.keys(target)) if (!Object.hasOwn(source, key)) delete target[key];
    if (Array.isArray(target)) target.length = source.length as number;
    for (const [key, value] of Object.entries(source)) {
      const old = childOf(target, key);
      if (!isTree(value) || merged.has(value)) put(target, key, merged.get(value) ?? value);
      else if (isTree(old) && Array.isArray(old) === Array.isArray(value) && reuse(old)) merge(old, value);
      else put(target, key, merge((Array.isArray(value) ? [] : {}) as Tree, value));
    }
    return target;
  };
  const saved = rebuild(snapshot, (array, shape) => {
    const old = shape.paths[0].reduce(childOf, state);
    return copy(array, fits(old, shape) && reuse(old) ? old : create(shape));
  });
  merge(state as Tree, saved);
}
