/**
 * The program can detach a plain array at any time, so the progress thread works on a stand-in: a copy that
 * is copied back when the call settles. A collective whose array an earlier, pending one writes gets that
 * result by a patch from one stand-in to the other, which the progress thread applies between the two.
 */
import { isSharedArrayBuffer } from 'node:util/types';

import { createLike, fillWithIdentity, type TypedArray } from '../data-types.js';
import type { Call } from '../engine/call.js';
import type { GroupSpec } from '../group-spec.js';
import { copyBytes, native } from '../native/core.js';
import { Kind } from '../signature.js';
import type { Block, BlockPool } from './block-pool.js';
import type { Patch } from './protocol.js';

interface StandIn {
  readonly call: number;
  /** The addresses of the program's array. */
  readonly start: number;
  readonly end: number;
  readonly buffer: ArrayBufferLike;
  readonly block: Block;
}

/** The memory of one call, as the progress thread sees it. */
export interface Staged {
  input: number;
  output: number;
  readonly patches: Patch[];
  readonly blocks: Block[];
  result: StandIn | undefined;
  identity: TypedArray | undefined;
}

/** One communicator's stand-ins. */
export class Staging {
  /** The results of pending collectives, oldest first. */
  private readonly results = new Map<ArrayBufferLike, StandIn[]>();

  constructor(
    private readonly spec: GroupSpec,
    private readonly pool: BlockPool,
  ) {}

  stage(call: Call, id: number): Staged {
    const { input, output, inputArray, outputArray } = call;
    const staged: Staged = { input, output, patches: [], blocks: [], result: undefined, identity: undefined };
    let standIn: StandIn | undefined;
    if (this.needsStandIn(call, inputArray, input)) {
      standIn = this.createStandIn(staged, id, inputArray, input);
      this.fill(staged, standIn, call.kind < Kind.Send, call.kind !== Kind.Receive);
      staged.input = standIn.block.address;
    }
    if (output !== input) {
      const needed = this.needsStandIn(call, outputArray, output);
      standIn = needed ? this.createStandIn(staged, id, outputArray, output) : undefined;
    }
    if (standIn) staged.output = standIn.block.address;
    if (standIn && this.writes(call)) this.expectResult(staged, standIn, call.kind < Kind.Send);
    if (call.kind === Kind.ExclusiveScan && this.spec.rank === 0) this.patchInIdentity(staged, call, id);
    return staged;
  }

  /** Ends the use of the stand-ins. With `succeeded`, the program's array gets the result. */
  unstage({ result, blocks }: Staged, succeeded: boolean): void {
    if (result) {
      if (succeeded) copyBytes(result.start, 0, result.block.address, result.end - result.start);
      const pending = this.results.get(result.buffer);
      if (pending?.[0] === result) pending.shift();
      else if (pending?.includes(result)) pending.splice(pending.indexOf(result), 1);
      if (pending?.length === 0) this.results.delete(result.buffer);
    }
    for (const block of blocks) this.pool.release(block);
  }

  private needsStandIn(call: Call, array: TypedArray | undefined, address: number): array is TypedArray {
    if (array === undefined || address === 0 || array.length === 0) return false;
    const { heapBounds } = this.spec;
    if ((address >= heapBounds[0] && address < heapBounds[1]) || isSharedArrayBuffer(array.buffer))
      return false;
    // Nothing can be detached during a blocking call, so that needs one only to come after pending results.
    const awaited = call.inputLength > 0 || call.outputLength > 0;
    return awaited || this.results.has(array.buffer);
  }

  private createStandIn(staged: Staged, call: number, array: TypedArray, start: number): StandIn {
    const block = this.pool.take(array.byteLength);
    staged.blocks.push(block);
    return { call, start, end: start + array.byteLength, buffer: array.buffer, block };
  }

  /** Gives a stand-in what its array will hold when the call's turn comes. */
  private fill(
    staged: Staged,
    { start, end, buffer, block }: StandIn,
    ordered: boolean,
    read: boolean,
  ): void {
    const pending = (ordered && this.results.get(buffer)) || [];
    const covering = pending.findLastIndex((earlier) => earlier.start <= start && earlier.end >= end);
    if (covering < 0 && read) copyBytes(block.address, 0, start, end - start);
    for (let index = Math.max(covering, 0); index < pending.length; index++) {
      const earlier = pending[index];
      const from = Math.max(start, earlier.start);
      const bytes = Math.min(end, earlier.end) - from;
      if (bytes <= 0) continue;
      const source = earlier.block.address + from - earlier.start;
      staged.patches.push({ after: earlier.call, target: block.address + from - start, source, bytes });
      earlier.block.users++;
      staged.blocks.push(earlier.block);
    }
  }

  private writes({ kind, root, input, output }: Call): boolean {
    const isRoot = root === this.spec.rank;
    return kind === Kind.Reduce ? isRoot : !(kind === Kind.Broadcast && isRoot && input === output);
  }

  private expectResult(staged: Staged, standIn: StandIn, ordered: boolean): void {
    staged.result = standIn;
    if (!ordered) return;
    if (!this.results.has(standIn.buffer)) this.results.set(standIn.buffer, []);
    this.results.get(standIn.buffer)!.push(standIn);
  }

  /** Rank 0 of an exclusive scan fills in its own result, which must be there before the next collective. */
  private patchInIdentity(staged: Staged, call: Call & { finish?: unknown }, id: number): void {
    call.finish = undefined;
    const identity = (staged.identity = createLike(call.outputArray!, call.count));
    fillWithIdentity(identity, call.type, call.op);
    const source = native.addressOf(identity);
    if (call.count > 0) staged.patches.push({ after: id, target: staged.output, source, bytes: call.bytes });
  }
}
