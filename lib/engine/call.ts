import { DataType, ELEMENT_BYTES, Op, type TypedArray } from '../data-types.js';
import type { RingwireError } from '../errors.js';
import { Kind } from '../signature.js';
import type { Program } from './program.js';
import type { Slice } from './slice-mover.js';

/** One call, from its checked arguments to its outcome. */
export class Call {
  kind: Kind = Kind.Barrier;
  type: DataType = DataType.Uint8;
  op: Op = Op.Sum;
  /** As `Problem.count`; the total where there are `counts`. */
  count = 0;
  counts: readonly number[] | undefined = undefined;
  sendCounts: readonly number[] | undefined = undefined;
  /** The root of a collective, or the peer of a message. */
  root = 0;
  tag = 0;
  /** Addresses, or 0 where there is no such array. */
  input = 0;
  output = 0;
  timeoutMs = 0;
  /** The program may run while the call is pending. */
  awaited = false;

  /** The arrays at those addresses, which must outlive the call. */
  inputArray: TypedArray | undefined = undefined;
  outputArray: TypedArray | undefined = undefined;
  /** Their lengths, for an awaited call. 0 asks for no check. */
  inputLength = 0;
  outputLength = 0;

  /** For calls on objects: this rank's packed value, and the bytes that the engine allocated and received. */
  packed: Uint8Array | undefined = undefined;
  received: Uint8Array | undefined = undefined;

  /** On the clock of `performance.now()`. It is set when the call first has to wait. */
  deadline = Infinity;
  /** The deadline has passed, and the control plane is finding out whom to blame. */
  overdue = false;
  settled = false;
  error: RingwireError | undefined = undefined;
  onSettled: ((call: Call) => void) | undefined = undefined;
  /** The next collective of the same communicator. */
  next: Call | undefined = undefined;

  /** It may be made again as it is, so a short collective holds on to its program and slices. */
  kept = false;
  program: Program | undefined = undefined;
  slices: readonly Slice[] | undefined = undefined;

  get bytes(): number {
    return this.count * ELEMENT_BYTES[this.type];
  }

  /** False if an array has been detached or has shrunk, so that its address is no longer good. */
  isIntact(): boolean {
    return (
      (this.inputLength === 0 || this.inputArray!.length >= this.inputLength) &&
      (this.outputLength === 0 || this.outputArray!.length >= this.outputLength)
    );
  }

  /** Lets a settled call be submitted again. */
  renew(): this {
    this.settled = this.overdue = false;
    this.deadline = Infinity;
    this.onSettled = this.packed = undefined;
    return this;
  }

  settle(error: RingwireError | undefined): void {
    this.settled = true;
    this.error = error;
    this.onSettled?.(this);
  }
}
