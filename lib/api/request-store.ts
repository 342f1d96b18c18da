import type { TypedArray } from '../data-types.js';
import type { GroupSpec } from '../group-spec.js';
import type { Describe } from './calls.js';
import { Request } from './request.js';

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

/** Whether a request depends on nothing but its arguments and what its arrays hold. */
function isRepeatable(request: Request, data: unknown): boolean {
  const { inputArray, outputArray, out, options } = request;
  if (inputArray !== data || outputArray !== (out ?? (outputArray && data))) return false;
  // Equal counts leave no trace in the request, and the program may change them in their array.
  if (options?.length === 0 || options?.includes('counts') || request.counts) return false;
  return !request.finish && !request.signal && mayKeep(inputArray) && mayKeep(outputArray);
}

/**
 * The requests of a communicator's blocking calls, or of its awaited ones. Programs make the same short calls again
 * and again, and checking the arguments and finding the plan take as long as the exchange itself. So requests on
 * an array that comes back are kept, and run again for the same arguments.
 */
export class RequestStore {
  /** The newest first. */
  private readonly repeats: Repeat[] = [];
  /** The inputs of the latest requests that were not found. */
  private readonly addresses = new Float64Array(Limit.Calls);
  private nextAddress = 0;
  private spare: Request | undefined = undefined;

  constructor(
    private readonly spec: GroupSpec,
    private readonly awaited: boolean,
  ) {}

  /** The request that these arguments made before, if it has settled. */
  find(describe: Describe, data: unknown, options: unknown, peer: unknown): Request | undefined {
    const { repeats } = this;
    for (let at = 0; at < repeats.length; at++) {
      const repeat = repeats[at];
      if (repeat.data === data && repeat.serves(describe, options, peer)) return repeat.request;
    }
    return undefined;
  }

  /** A blank request. */
  take(): Request {
    const { spare } = this;
    this.spare = undefined;
    if (spare !== undefined) return spare;
    const { rank, members, settings } = this.spec;
    return new Request(rank, members.length, settings.timeoutMs, this.awaited);
  }

  /** Keeps a request that has just been described, if it is likely to be made again. */
  offer(request: Request, describe: Describe, data: unknown, peer: unknown): void {
    if (!this.hasSeen(request.input) || !isRepeatable(request, data)) return;
    request.kept = true;
    if (this.repeats.unshift(new Repeat(request, describe, request.inputArray, peer)) > Limit.Calls)
      this.repeats.pop();
  }

  /** For a request whose outcome has been read. */
  giveBack(request: Request): void {
    if (request.kept) return;
    request.reset();
    this.spare = request;
  }

  clear(): void {
    this.repeats.length = 0;
  }

  private hasSeen(address: number): boolean {
    const { addresses } = this;
    for (let at = 0; at < Limit.Calls; at++) if (addresses[at] === address) return true;
    addresses[this.nextAddress] = address;
    this.nextAddress = (this.nextAddress + 1) % Limit.Calls;
    return false;
  }
}
