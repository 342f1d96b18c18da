import { inspect } from 'node:util';

import { DataType, Op, OP_NAMES, TYPE_NAMES, type TypedArray } from '../data-types.js';
import { Call } from '../engine/call.js';
import type { Kind } from '../signature.js';
import { locate } from './locate.js';

/** The options that a call takes, beside `timeoutMs` and, if it is awaited, `signal`. */
export const enum Takes {
  Nothing = 0,
  Dtype = 1,
  Out = 2,
  Op = 4,
  Root = 8,
  Counts = 16,
  PairCounts = 32,
  Exclusive = 64,
  Tag = 128,
  Data = Dtype | Out,
}

/** Empty arrays have no address. These stand in, and differ so that two of them do not count as one. */
const enum Empty {
  Input = 8,
  Output = 16,
}

export function show(value: unknown): string {
  return inspect(value, { depth: 0, maxArrayLength: 8, maxStringLength: 40, breakLength: Infinity });
}

export function checkInteger(name: string, value: unknown, min: number, max: number): number {
  if (Number.isInteger(value) && (value as number) >= min && (value as number) <= max) return value as number;
  const Problem = typeof value === 'number' ? RangeError : TypeError;
  throw new Problem(`${name} must be a whole number from ${min} to ${max}, not ${show(value)}.`);
}

/** Whether two stretches of memory are the same. Throws unless they are that or apart. */
export function coincide(input: number, inputBytes: number, output: number, outputBytes: number): boolean {
  if (Math.min(input + inputBytes, output + outputBytes) <= Math.max(input, output)) return false;
  if (input === output && inputBytes === outputBytes) return true;
  throw new RangeError('out overlaps data in part. Pass the same array, or one that is apart from it.');
}

/** A call as the program made it: it checks the arguments, and knows what to return. */
export class Request extends Call {
  out: unknown = undefined;
  exclusive = false;
  signal: AbortSignal | undefined = undefined;
  result: unknown = undefined;
  /** Makes the result, once the data has moved. */
  finish: ((request: Request) => unknown) | undefined = undefined;
  /** The names and values of the options, in turn, as they were read. */
  options: unknown[] | undefined = undefined;
  /** Resolved with `result`. Making one is slow, since it must be found that a typed array has no `then`. */
  resolved: Promise<unknown> | undefined = undefined;
  private dtype: DataType | undefined = undefined;

  constructor(
    readonly rank: number,
    readonly size: number,
    private readonly defaultTimeoutMs: number,
    awaited: boolean,
  ) {
    super();
    this.timeoutMs = defaultTimeoutMs;
    this.awaited = awaited;
  }

  /** Makes a settled request blank, which is quicker than making one. */
  reset(): void {
    this.renew();
    this.type = DataType.Uint8;
    this.op = Op.Sum;
    this.count = this.root = this.tag = 0;
    this.input = this.output = 0;
    this.inputLength = this.outputLength = 0;
    this.timeoutMs = this.defaultTimeoutMs;
    this.exclusive = false;
    this.counts = this.sendCounts = this.inputArray = this.outputArray = this.received = undefined;
    this.out = this.dtype = this.signal = this.options = undefined;
    this.result = this.finish = this.resolved = undefined;
  }

  begin(kind: Kind, options: unknown, takes: Takes): void {
    this.kind = kind;
    if (options !== undefined) this.readOptions(options, takes);
  }

  setInput(data: unknown): TypedArray {
    const { type, address } = locate(data, 'data');
    const array = data as TypedArray;
    this.type = this.dtype === undefined ? type : this.reinterpret(type);
    if (this.op >= Op.Avg) this.checkOp();
    this.inputArray = array;
    this.input = address || Empty.Input;
    if (this.awaited) this.inputLength = array.length;
    return array;
  }

  /** The result goes where the input is. */
  setInPlace(): void {
    this.result = this.outputArray = this.inputArray;
    this.output = this.input;
  }

  /** After `setInput`. */
  setOutput(out: unknown, length: number): void {
    const { type, address } = locate(out, 'out');
    const array = out as TypedArray;
    if ((this.dtype === undefined ? type : this.reinterpret(type)) !== this.type) {
      throw new TypeError(`out must hold ${TYPE_NAMES[this.type]}, as data does, not ${TYPE_NAMES[type]}.`);
    }
    if (array.length !== length)
      throw new RangeError(`out must have ${length} elements, not ${array.length}.`);
    coincide(this.input, this.inputArray!.byteLength, address, array.byteLength);
    this.result = this.outputArray = array;
    this.output = address || Empty.Output;
    if (this.awaited) this.outputLength = length;
  }

  private reinterpret(type: DataType): DataType {
    if (type === DataType.Uint16 || type === this.dtype) return this.dtype!;
    throw new TypeError(
      `dtype ${TYPE_NAMES[this.dtype!]} needs a Uint16Array, not an array of ${TYPE_NAMES[type]}.`,
    );
  }

  private checkOp(): void {
    const floats = this.type >= DataType.Float32;
    if (floats === (this.op === Op.Avg)) return;
    throw new TypeError(
      `op ${OP_NAMES[this.op]} is for ${floats ? 'integers' : 'floats'}, not ${TYPE_NAMES[this.type]}.`,
    );
  }

  private readOptions(options: unknown, takes: Takes): void {
    if (typeof options !== 'object' || options === null || ArrayBuffer.isView(options)) {
      throw new TypeError(`options must be an object such as { out }, not ${show(options)}.`);
    }
    this.options = [];
    for (const name in options) {
      const value = (options as Record<string, unknown>)[name];
      this.options.push(name, value);
      if (value === undefined) continue;
      if (name === 'out' && takes & Takes.Out) this.out = value;
      else if (name === 'root' && takes & Takes.Root) this.root = checkInteger(name, value, 0, this.size - 1);
      else if (name === 'op' && takes & Takes.Op) this.op = readOp(value);
      else this.readRareOption(name, value, takes);
    }
  }

  private readRareOption(name: string, value: unknown, takes: Takes): void {
    if (name === 'tag' && takes & Takes.Tag) {
      this.tag = checkInteger(name, value, 0, 2 ** 31 - 1);
    } else if (name === 'timeoutMs') {
      this.timeoutMs = checkInteger(
        name,
        typeof value === 'number' ? Math.ceil(value) : value,
        1,
        Number.MAX_SAFE_INTEGER,
      );
    } else if (name === 'dtype' && takes & Takes.Dtype) {
      if (value !== 'float16' && value !== 'bfloat16') {
        throw new TypeError(
          `dtype must be 'float16' or 'bfloat16', not ${show(value)}. Other types follow the array.`,
        );
      }
      this.dtype = value === 'float16' ? DataType.Float16 : DataType.BFloat16;
    } else if (
      (name === 'counts' && takes & Takes.Counts) ||
      (name === 'recvCounts' && takes & Takes.PairCounts)
    ) {
      this.counts = this.readCounts(name, value);
    } else if (name === 'sendCounts' && takes & Takes.PairCounts) {
      this.sendCounts = this.readCounts(name, value);
    } else if (name === 'exclusive' && takes & Takes.Exclusive) {
      if (typeof value !== 'boolean')
        throw new TypeError(`exclusive must be true or false, not ${show(value)}.`);
      this.exclusive = value;
    } else if (name === 'signal' && this.awaited) {
      if (!(value instanceof AbortSignal))
        throw new TypeError(`signal must be an AbortSignal, not ${show(value)}.`);
      this.signal = value;
    } else {
      // Ignoring a misspelt `op` or `root` would give a wrong result.
      throw new TypeError(`This call has no option ${name}.`);
    }
  }

  private readCounts(name: string, value: unknown): number[] {
    if (!Array.isArray(value) && !ArrayBuffer.isView(value)) {
      throw new TypeError(`${name} must be an array with a count for each rank, not ${show(value)}.`);
    }
    const list = value as ArrayLike<unknown>;
    if (list.length !== this.size) {
      throw new RangeError(`${name} must have a count for each of ${this.size} ranks, not ${list.length}.`);
    }
    return Array.from(list, (count) => checkInteger(`Each of ${name}`, count, 0, 2 ** 40));
  }
}

function readOp(value: unknown): Op {
  for (let op = 0; op < OP_NAMES.length; op++) if (OP_NAMES[op] === value) return op;
  throw new TypeError(`op must be one of ${OP_NAMES.join(', ')}, not ${show(value)}.`);
}
