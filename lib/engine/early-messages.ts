import type { DataType } from '../data-types.js';
import { Fifo } from '../fifo.js';

/** About what the heap spends on a message, beside its bytes. */
const ARRIVAL_BYTES = 256;

/** A message that came before its receive. */
export interface Arrival {
  readonly type: DataType;
  readonly count: number;
  /** An eager message's bytes, or an offer's number. */
  readonly content: Uint8Array | number;
}

/** The memory that a message of this length takes while it waits. */
export function weightOf(bytes: number): number {
  return ARRIVAL_BYTES + bytes;
}

/** A queue for each tag that has any. */
export class ByTag<T> {
  private readonly queues = new Map<number, Fifo<T>>();

  push(tag: number, item: T): void {
    let queue = this.queues.get(tag);
    if (!queue) this.queues.set(tag, (queue = new Fifo()));
    queue.push(item);
  }

  shift(tag: number): T | undefined {
    const queue = this.queues.get(tag);
    const item = queue?.shift();
    if (queue?.first === undefined) this.queues.delete(tag);
    return item;
  }
}

function weigh({ content }: Arrival): number {
  return weightOf(typeof content === 'number' ? 0 : content.length);
}

export class EarlyMessages extends ByTag<Arrival> {
  weight = 0;

  override push(tag: number, arrival: Arrival): void {
    super.push(tag, arrival);
    this.weight += weigh(arrival);
  }

  override shift(tag: number): Arrival | undefined {
    const arrival = super.shift(tag);
    if (arrival) this.weight -= weigh(arrival);
    return arrival;
  }
}
