import type { Communicator } from '../communicator.js';
import type { Gradients, Layout } from './layout.js';
import type { Calls, Steps } from './twins.js';
import { blend } from './vectors.js';

/**
 * This rank's part of an average of gradients, in one array of `alloc` memory. Each batch is multiplied by its size
 * over that of the mean rank's as it is packed, so that a plain average over the ranks is the weighted one.
 */
export class GradientSum {
  readonly flat: Float32Array;
  readonly views: Float32Array[];
  /** By tensor: whether this rank has given a gradient in this step. Until then, its memory is stale. */
  readonly given: Uint8Array;
  /** The samples of all ranks in this step. */
  total = 0;
  /** The factor for this rank's last batch, which is 0 if that is empty. */
  scale = 0;
  /** No rank gave or accumulated a batch for this step, not even an empty one. */
  done = false;
  private accumulated = 0;
  private batches = 0;
  /** Samples and batches. */
  private readonly tally = new Float64Array(2);

  constructor(
    private readonly comm: Communicator,
    private readonly layout: Layout,
  ) {
    this.flat = comm.alloc(Float32Array, layout.length);
    this.views = layout.viewsOf(this.flat);
    this.given = new Uint8Array(this.views.length);
  }

  accumulate(gradients: Gradients, batchSize: number): void {
    this.layout.checkGradients(gradients);
    this.batches++;
    // The mean of an empty batch is NaN.
    if (batchSize === 0) return;
    gradients.forEach((gradient, index) => {
      if (!gradient) return;
      blend(this.views[index], gradient, batchSize, this.given[index]);
      this.given[index] = 1;
    });
    this.accumulated += batchSize;
  }

  /** Learns the total, given the size of this rank's last batch, if it has one. */
  *weigh(calls: Calls, lastBatchSize: number | undefined): Steps<void> {
    const { tally } = this;
    const batchSize = lastBatchSize ?? 0;
    tally[0] = this.accumulated + batchSize;
    tally[1] = this.batches + (lastBatchSize === undefined ? 0 : 1);
    yield calls.allreduce(tally);
    this.total = tally[0];
    this.done = tally[1] === 0;
    this.scale = batchSize && (batchSize * this.comm.size) / this.total;
  }

  /** Packs the elements from `start` to `end` of a tensor's last gradient. Then comes `packed`. */
  pack(index: number, gradient: Gradients[number], start = 0, end = Infinity): void {
    const target = this.views[index].subarray(start, end);
    const keep = this.given[index] && this.comm.size / this.total;
    if (gradient && this.scale > 0) blend(target, gradient.subarray(start, end), this.scale, keep);
    else if (keep) blend(target, target, keep);
    else target.fill(0);
  }

  packed(index: number, gradient: Gradients[number]): void {
    if (gradient && this.scale > 0) this.given[index] = 1;
  }

  reset(): void {
    this.accumulated = this.batches = 0;
    this.given.fill(0);
  }
}
