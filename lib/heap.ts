import { constants } from 'node:buffer';
import { totalmem } from 'node:os';

import { native } from './native/core.js';
import { allowRegistration } from './native/verbs.js';

/** The largest page size in use, so that freeing one array's pages never touches another's. */
const ALIGNMENT = 64 * 1024;

interface Range {
  start: number;
  end: number;
}

/**
 * The memory behind `comm.alloc()`: one sparse file for the process. Peers on the host get the file when a
 * link opens, so an offset is all that it takes to lend them an array.
 */
export class Heap {
  readonly file = native.createSharedFile(0);
  /** Where the file is mapped, start and end, for every thread to see. */
  readonly bounds = new Float64Array(new SharedArrayBuffer(16));
  private mapping = 0;
  /** Ascending, and never adjacent. */
  private readonly free: Range[] = [];
  private readonly ends = new Map<number, number>();

  /** Zeroed. Its pages go back to the system when the buffer is collected. */
  allocate(bytes: number): ArrayBuffer {
    if (bytes === 0) return new ArrayBuffer(0);
    if (bytes > totalmem())
      throw new RangeError(`Cannot allocate ${bytes} bytes: this host has ${totalmem()}.`);
    // Node ends the lease of a longer one twice.
    if (bytes > constants.MAX_LENGTH)
      throw new RangeError(
        `Cannot allocate ${bytes} bytes: this Node allows ${constants.MAX_LENGTH}. Node 22 allows more.`,
      );
    if (this.mapping === 0) this.reserveAddresses();
    for (const start of native.endedLeases()) this.giveBack(start);
    const start = this.take(Math.ceil(bytes / ALIGNMENT) * ALIGNMENT);
    try {
      native.commit(this.file, start, bytes);
      const buffer = native.lease(this.mapping, start, bytes);
      allowRegistration(buffer);
      return buffer;
    } catch (error) {
      this.giveBack(start);
      throw error;
    }
  }

  private reserveAddresses(): void {
    // Addresses cost nothing, and the excess covers alignment and gaps.
    const bytes = Math.ceil((4 * totalmem()) / ALIGNMENT) * ALIGNMENT;
    this.mapping = native.map(this.file, bytes, true);
    this.bounds[0] = native.mappedAddress(this.mapping);
    this.bounds[1] = this.bounds[0] + bytes;
    this.free.push({ start: 0, end: bytes });
  }

  private take(bytes: number): number {
    const index = this.free.findIndex(({ start, end }) => end - start >= bytes);
    if (index < 0)
      throw new RangeError(`Cannot allocate ${bytes} more bytes: drop some arrays from alloc().`);
    const range = this.free[index];
    const { start } = range;
    range.start += bytes;
    if (range.start === range.end) this.free.splice(index, 1);
    this.ends.set(start, start + bytes);
    return start;
  }

  private giveBack(start: number): void {
    const range = { start, end: Number(this.ends.get(start)) };
    this.ends.delete(start);
    const index = this.free.findLastIndex(({ end }) => end <= start) + 1;
    if (this.free[index]?.start === range.end) range.end = this.free.splice(index, 1)[0].end;
    if (this.free[index - 1]?.end === start) this.free[index - 1].end = range.end;
    else this.free.splice(index, 0, range);
  }
}
