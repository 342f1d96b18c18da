import type { Heap } from '../heap.js';
import { native } from '../native/core.js';

/** Less than this is not worth a lease from the heap. */
const MIN_SHARED_BYTES = 32 * 1024;
/** A block that has lain unused for a whole period is let go. */
const SWEEP_MS = 5000;

/** Memory that the program cannot reach, and so cannot detach. */
export interface Block {
  readonly bytes: Uint8Array;
  readonly address: number;
  /** How many calls need it. */
  users: number;
}

/** One of four sizes between each power of two and the next. */
function roundUp(bytes: number): number {
  const step = 2 ** (Math.floor(Math.log2(bytes)) - 2);
  return Math.ceil(bytes / step) * step;
}

/** Recycles `alloc` memory, which peers read in place and whose first use costs more than a copy. */
export class BlockPool {
  private recent = new Map<number, Block[]>();
  private older = new Map<number, Block[]>();
  private sweeping = false;

  constructor(private readonly heap: Heap) {}

  take(length: number): Block {
    const shared = length >= MIN_SHARED_BYTES;
    const size = shared ? roundUp(length) : length;
    let block = this.recent.get(size)?.pop() ?? this.older.get(size)?.pop();
    if (!block) {
      const bytes = shared ? new Uint8Array(this.heap.allocate(size)) : Buffer.allocUnsafeSlow(size);
      block = { bytes, address: native.addressOf(bytes), users: 0 };
    }
    block.users = 1;
    return block;
  }

  release(block: Block): void {
    const size = block.bytes.length;
    if (--block.users > 0 || size < MIN_SHARED_BYTES) return;
    if (!this.recent.has(size)) this.recent.set(size, []);
    this.recent.get(size)!.push(block);
    if (!this.sweeping) this.sweepLater();
  }

  private sweepLater(): void {
    this.sweeping = true;
    setTimeout(() => {
      this.older = this.recent;
      this.recent = new Map();
      this.sweeping = false;
      if (this.older.size > 0) this.sweepLater();
    }, SWEEP_MS).unref();
  }
}
