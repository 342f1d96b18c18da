import { createCipheriv, createHash } from 'node:crypto';

import { checkInteger } from '../api/request.js';
import { checkNoOtherOptions } from './arguments.js';

export interface Place {
  readonly rank: number;
  readonly size: number;
}

export interface SamplerOptions {
  /** The same on every rank. 0 unless given. */
  seed?: number;
  /** True unless given. */
  shuffle?: boolean;
  /** Leaves out the samples that would make the shares, or the batches, unequal. */
  dropLast?: boolean;
}

/** A rank's stretch of `length` items. The first ranks get one more where they cannot be shared equally. */
export function shareOf({ rank, size }: Place, length: number): [start: number, end: number] {
  const startOf = (place: number): number =>
    place * Math.floor(length / size) + Math.min(place, length % size);
  return [startOf(rank), startOf(rank + 1)];
}

/** Fisher and Yates's shuffle. A cipher's key stream is a seeded source that is the same in every version of Node. */
function shuffle(items: Int32Array, seed: string): void {
  const stream = createCipheriv('aes-256-ctr', createHash('sha256').update(seed).digest(), Buffer.alloc(16));
  const zeros = Buffer.alloc(6 * 1024);
  let random = Buffer.alloc(0);
  for (let last = items.length - 1, at = 0; last > 0; last--, at += 6) {
    if (at === random.length) [random, at] = [stream.update(zeros), 0];
    const other = random.readUIntLE(at, 6) % (last + 1);
    [items[last], items[other]] = [items[other], items[last]];
  }
}

/** Deals out the indices of a data set. In an epoch each sample goes to exactly one rank: none is repeated as padding. */
export class DistributedSampler {
  readonly #place: Place;
  readonly #length: number;
  readonly #options: Required<SamplerOptions>;

  constructor({ rank, size }: Place, length: number, options: SamplerOptions = {}) {
    const { seed = 0, shuffle = true, dropLast = false, ...others } = options;
    checkNoOtherOptions(others);
    this.#place = {
      size: checkInteger('size', size, 1, 2 ** 31),
      rank: checkInteger('rank', rank, 0, size - 1),
    };
    this.#length = checkInteger('length', length, 0, 2 ** 31 - 1);
    this.#options = { seed: checkInteger('seed', seed, 0, Number.MAX_SAFE_INTEGER), shuffle, dropLast };
  }

  /** This rank's share of an epoch. */
  indices(epoch = 0): Int32Array {
    const order = this.#order(epoch, this.#place.size);
    return order.slice(...shareOf(this.#place, order.length));
  }

  /**
   * This rank's share of each batch of an epoch. `batchSize` counts the samples of all ranks, so a batch holds
   * the same ones whatever their number. Every rank gets as many shares, of which some may be empty.
   */
  batches(epoch: number, batchSize: number): Int32Array[] {
    const order = this.#order(epoch, checkInteger('batchSize', batchSize, 1, 2 ** 31));
    return Array.from({ length: Math.ceil(order.length / batchSize) }, (_, step) => {
      const batch = order.subarray(step * batchSize, (step + 1) * batchSize);
      return batch.slice(...shareOf(this.#place, batch.length));
    });
  }

  #order(epoch: number, multiple: number): Int32Array {
    checkInteger('epoch', epoch, 0, Number.MAX_SAFE_INTEGER);
    const order = new Int32Array(this.#length).map((_, index) => index);
    if (this.#options.shuffle) shuffle(order, `${this.#options.seed} ${epoch}`);
    return this.#options.dropLast ? order.subarray(0, order.length - (order.length % multiple)) : order;
  }
}
