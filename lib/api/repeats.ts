import type { TypedArray } from '../data-types.js';
import type { Describe } from './calls.js';
import type { Request } from './request.js';

const enum Limit {
  Calls = 8,
  /** Remembering a call keeps its buffers alive, and pays only where the call is short. */
  BufferBytes = 0x80000,
}

function mayKeep(array: TypedArray | undefined): boolean {
  return array === undefined || (array.length > 0 && array.buffer.byteLength <= Limit.BufferBytes);
}

/** A call's arguments, and the request that they made. */
class Repeat {
  private readonly dataLength: number;
  private readonly out: TypedArray | undefined;
  private readonly outLength: number;

  constructor(
    readonly request: Request,
    private readonly describe: Describe,
    readonly data: TypedArray | undefined,
    private readonly peer: unknown,
  ) {
    this.dataLength = data?.length ?? 0;
    this.out = request.out as TypedArray | undefined;
    this.outLength = this.out?.length ?? 0;
  }

  /** Memory never moves under an array. It can only grow, shrink or go away, and then the length changes. */
  serves(describe: Describe, options: unknown, peer: unknown): boolean {
    const { request, data, out } = this;
    return (
      describe === this.describe &&
      peer === this.peer &&
      (options === undefined ? request.options === undefined : this.hasOptions(options)) &&
      (data === undefined || data.length === this.dataLength) &&
      (out === undefined || out.length === this.outLength) &&
      request.settled
    );
  }

  private hasOptions(options: unknown): boolean {
    const known = this.request.options;
    if (known === undefined) return false;
    let at = 0;
    for (const name in options as object) {
      if (at === known.length || known[at] !== name) return false;
      if (known[at + 1] !== (options as Record<string, unknown>)[name]) return false;
      at += 2;
    }
    return at === known.length;
  }
}

/**
 * Programs make the same short calls again and again. Checking the arguments and finding the plan would take as
 * long as the exchange itself, so the latest requests are kept, and run again when the same arguments come.
 */
export class Repeats {
  /** The newest first. */
  private readonly calls: Repeat[] = [];

  /** The request that these arguments made before, if it has settled. */
  find(describe: Describe, data: unknown, options: unknown, peer: unknown): Request | undefined {
    const { calls } = this;
    for (let at = 0; at < calls.length; at++) {
      const call = calls[at];
      if (call.data === data && call.serves(describe, options, peer)) return call.request;
    }
    return undefined;
  }

  /** Keeps a new request, if it depends on nothing but its arguments and what its arrays hold. */
  offer(request: Request, describe: Describe, data: unknown, peer: unknown): void {
    const { inputArray, outputArray, out } = request;
    const ownArrays = inputArray === data && outputArray === (out ?? (outputArray && data));
    if (!ownArrays || request.counts || request.finish || request.signal) return;
    if (request.options?.length === 0 || request.options?.includes('counts')) return;
    if (!mayKeep(inputArray) || !mayKeep(outputArray)) return;
    if (this.calls.unshift(new Repeat(request, describe, inputArray, peer)) > Limit.Calls) this.calls.pop();
  }

  clear(): void {
    this.calls.length = 0;
  }
}
