/** The order of types and ops is that of the kernel table in addon/kernels.cc. */
export const enum DataType {
  Int8,
  Uint8,
  Uint8Clamped,
  Int16,
  Uint16,
  Int32,
  Uint32,
  BigInt64,
  BigUint64,
  Float32,
  Float64,
  Float16,
  BFloat16,
  /** The two phases of a call on objects: their packed lengths, then their bytes. */
  ObjectLength,
  Object,
}

export const TYPE_NAMES = [
  'int8',
  'uint8',
  'uint8clamped',
  'int16',
  'uint16',
  'int32',
  'uint32',
  'bigint64',
  'biguint64',
  'float32',
  'float64',
  'float16',
  'bfloat16',
  'object length',
  'object byte',
] as const;

export const ELEMENT_BYTES: readonly number[] = [1, 1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 2, 2, 8, 1];

export const enum Op {
  Sum,
  Prod,
  Min,
  Max,
  Avg,
  And,
  Or,
  Xor,
}

export const OP_NAMES = ['sum', 'prod', 'min', 'max', 'avg', 'and', 'or', 'xor'] as const;
export type OpName = (typeof OP_NAMES)[number];

/** Which arrays of a 16-bit float kernel hold float32. */
export const enum Wide {
  Source = 1,
  Operand = 2,
  Result = 4,
  Combinations = 8,
}

export function kernelOf(type: DataType, op: Op, wide: number): number {
  return (type * OP_NAMES.length + op) * Wide.Combinations + wide;
}

export function isHalf(type: DataType): boolean {
  return type === DataType.Float16 || type === DataType.BFloat16;
}

/** Any typed array or Buffer, including Float16Array where Node has it. */
export interface TypedArray extends ArrayBufferView {
  readonly length: number;
  readonly BYTES_PER_ELEMENT: number;
}

export interface TypedArrayConstructor<T extends TypedArray = TypedArray> {
  new (buffer: ArrayBuffer, byteOffset: number, length: number): T;
  readonly BYTES_PER_ELEMENT: number;
}

const TYPES_BY_TAG = new Map<unknown, DataType>(
  [
    'Int8',
    'Uint8',
    'Uint8Clamped',
    'Int16',
    'Uint16',
    'Int32',
    'Uint32',
    'BigInt64',
    'BigUint64',
    'Float32',
    'Float64',
    'Float16',
  ].map((name, type) => [`${name}Array`, type]),
);

function tagOf(array: ArrayBufferView): string {
  return (array as Uint8Array)[Symbol.toStringTag];
}

/** Undefined for anything but a typed array. Arrays of other realms count. */
export function typeOfArray(value: unknown): DataType | undefined {
  return ArrayBuffer.isView(value) ? TYPES_BY_TAG.get(tagOf(value)) : undefined;
}

/** This realm's class of that name, such as `Float32Array`. */
export function constructorOf(tag: string): TypedArrayConstructor & (new (length: number) => TypedArray) {
  return (globalThis as never)[tag];
}

/** A new, zeroed array of the same kind. */
export function createLike<T extends TypedArray>(model: T, length: number): T {
  if (Buffer.isBuffer(model)) return Buffer.alloc(length) as unknown as T;
  return new (constructorOf(tagOf(model)))(length) as T;
}

export function bytesOf(array: ArrayBufferView): Uint8Array {
  return new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
}

/** Fills an array with the value that leaves the op's other operand as it is. */
export function fillWithIdentity(array: TypedArray, type: DataType, op: Op): void {
  const { buffer, byteOffset, length } = array;
  if (isHalf(type)) {
    const [one, infinity] = type === DataType.Float16 ? [0x3c00, 0x7c00] : [0x3f80, 0x7f80];
    new Uint16Array(buffer, byteOffset, length).fill([0, one, infinity, infinity | 0x8000, 0][op]);
  } else if (type >= DataType.Float32) {
    (array as Float64Array).fill([0, 1, Infinity, -Infinity, 0][op]);
  } else {
    const bits = BigInt(8 * ELEMENT_BYTES[type]);
    const lowest = /^(big)?int/.test(TYPE_NAMES[type]) ? -(1n << (bits - 1n)) : 0n;
    const highest = lowest + (1n << bits) - 1n;
    const identity = [0n, 1n, highest, lowest, 0n, lowest + highest, 0n, 0n][op];
    if (bits === 64n) (array as BigInt64Array).fill(identity);
    else (array as Int32Array).fill(Number(identity));
  }
}
