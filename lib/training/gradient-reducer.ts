import { checkInteger, show } from '../api/request.js';
import type { Communicator } from '../communicator.js';
import { checkAlike } from './agreement.js';
import { checkNoOtherOptions, readBatchSize, readMaxNorm, type Weighting } from './arguments.js';
import { GradientSum } from './gradient-sum.js';
import { describeShapes, type Gradients, Layout, type Shape } from './layout.js';
import { type Calls, runAwaited, runBlocking, type Steps } from './twins.js';
import { clip, convert, type HalfName, sumOfSquares } from './vectors.js';

/** Small enough to be reduced while it is still in cache, and large enough that ranks seldom wait for each other. */
const BUCKET_BYTES = 4 * 2 ** 20;

export interface ReducerOptions {
  /** The float32 bytes that one allreduce takes. */
  bucketBytes?: number;
  /** Sends gradients as this type. They are still summed in float32. */
  compression?: HalfName;
  /** Scales the average down to this L2 norm, over all tensors. */
  maxNorm?: number;
}

/** The same bits on every rank. */
export interface Average {
  /** Views that are good until the reducer's next use. Undefined where no rank gave a gradient. */
  readonly gradients: (Float32Array | undefined)[];
  /** The samples of all ranks. 0 means that no rank had any. */
  readonly batchSize: number;
  /** With `maxNorm`, the norm before clipping. */
  readonly norm: number | undefined;
}

interface Bucket {
  readonly start: number;
  readonly values: Float32Array;
  readonly wire: Uint16Array | undefined;
  /** The elements that have not been packed in this step. */
  missing: number;
}

/**
 * Averages gradients over the ranks, weighted by their batch sizes. A bucket is a stretch of the tensors laid
 * end to end. Buckets go from the last to the first, the order in which a backward pass fills them.
 */
export class GradientReducer {
  readonly #comm: Communicator;
  readonly #layout: Layout;
  readonly #sum: GradientSum;
  readonly #buckets: Bucket[] = [];
  readonly #bucketLength: number;
  readonly #compression: HalfName | undefined;
  readonly #maxNorm: number | undefined;
  #checked = false;

  #phase: 'idle' | 'adding' | 'busy' = 'idle';
  readonly #added = new Set<number>();
  #unstarted = 0;
  /** Whether buckets are reduced by blocking calls in this step. */
  #blocking = false;

  /** A local call. The first step checks that every rank gave the same shapes and options. */
  constructor(comm: Communicator, shapes: readonly Shape[], options: ReducerOptions = {}) {
    const { bucketBytes = BUCKET_BYTES, compression, maxNorm, ...others } = options;
    checkNoOtherOptions(others);
    if (![undefined, 'float16', 'bfloat16'].includes(compression))
      throw new TypeError(`compression must be 'float16' or 'bfloat16', not ${show(compression)}.`);
    this.#comm = comm;
    this.#compression = compression;
    this.#maxNorm = readMaxNorm(maxNorm);
    this.#bucketLength = Math.floor(checkInteger('bucketBytes', bucketBytes, 4, 2 ** 40) / 4);
    this.#layout = new Layout(shapes);
    this.#sum = new GradientSum(comm, this.#layout);
    const { flat } = this.#sum;
    const wire = compression && comm.alloc(Uint16Array, flat.length);
    for (let start = 0; start < flat.length; start += this.#bucketLength) {
      const end = start + this.#bucketLength;
      this.#buckets.push({
        start,
        values: flat.subarray(start, end),
        wire: wire?.subarray(start, end),
        missing: 0,
      });
    }
  }

  /** Keeps a batch's gradients for the next step, with no communication. */
  accumulate(gradients: Gradients, weighting?: Weighting): void {
    this.#expect('idle');
    this.#sum.accumulate(gradients, readBatchSize(weighting));
  }

  /** One whole step. With no `gradients`, this rank gives only what it has accumulated. */
  reduce(gradients?: Gradients, weighting?: Weighting): Promise<Average> {
    return runAwaited(this.#comm, (calls) => this.#reduce(calls, gradients, weighting));
  }

  reduceSync(gradients?: Gradients, weighting?: Weighting): Average {
    return runBlocking(this.#comm, (calls) => this.#reduce(calls, gradients, weighting));
  }

  /** Starts a step whose gradients come one by one, through `add`. */
  begin(weighting?: Weighting): Promise<void> {
    return runAwaited(this.#comm, (calls) => this.#begin(calls, readBatchSize(weighting), false));
  }

  beginSync(weighting?: Weighting): void {
    runBlocking(this.#comm, (calls) => this.#begin(calls, readBatchSize(weighting), false));
  }

  /** Copies one gradient, and starts the buckets that it fills. It never waits. */
  add(index: number, gradient: Float32Array): void {
    this.#expect('adding');
    checkInteger('index', index, 0, this.#layout.shapes.length - 1);
    this.#layout.checkTensor(index, gradient);
    if (this.#added.has(index)) throw new RangeError(`Tensor ${index} has been added already in this step.`);
    this.#pack(index, gradient);
  }

  /** Ends the step. Tensors that were not added count as zero. */
  finish(): Promise<Average> {
    return runAwaited(this.#comm, (calls) => this.#finish(calls, []));
  }

  finishSync(): Average {
    return runBlocking(this.#comm, (calls) => this.#finish(calls, []));
  }

  #expect(phase: 'idle' | 'adding'): void {
    if (this.#phase === phase) return;
    throw new TypeError(
      this.#phase === 'idle'
        ? 'No step has begun. Call begin() first.'
        : 'A step is under way. Await it, or finish() it, first.',
    );
  }

  *#reduce(calls: Calls, gradients: Gradients | undefined, weighting: Weighting | undefined): Steps<Average> {
    const batchSize = readBatchSize(weighting);
    if (gradients !== undefined) this.#layout.checkGradients(gradients);
    // An inline engine moves only while it is called, so there is nothing to overlap with.
    const blocking = calls.blocking && this.#comm.settings.progress === 'inline';
    yield* this.#begin(calls, gradients ? batchSize : 0, blocking);
    return yield* this.#finish(calls, gradients ?? []);
  }

  *#begin(calls: Calls, batchSize: number, blocking: boolean): Steps<void> {
    this.#expect('idle');
    this.#phase = 'busy';
    try {
      if (!this.#checked) {
        const options = `bucketBytes ${4 * this.#bucketLength}, compression ${this.#compression}, maxNorm ${this.#maxNorm}`;
        yield* checkAlike(calls, this.#comm, [...describeShapes(this.#layout.shapes), options]);
      }
      this.#checked = true;
      yield* this.#sum.weigh(calls, batchSize);
    } finally {
      this.#phase = 'idle';
    }
    for (const bucket of this.#buckets) bucket.missing = bucket.values.length;
    this.#unstarted = this.#sum.total > 0 ? this.#buckets.length : 0;
    this.#blocking = blocking;
    this.#added.clear();
    this.#phase = 'adding';
  }

  #pack(index: number, gradient: Gradients[number]): void {
    const { [index]: start, [index + 1]: tensorEnd } = this.#layout.starts;
    for (let end = tensorEnd; end > start;) {
      const bucket = this.#buckets[Math.floor((end - 1) / this.#bucketLength)];
      const from = Math.max(start, bucket.start);
      this.#sum.pack(index, gradient, from - start, end - start);
      bucket.missing -= end - from;
      end = from;
      while (this.#unstarted > 0 && this.#buckets[this.#unstarted - 1].missing === 0)
        this.#start(this.#buckets[--this.#unstarted]);
    }
    this.#sum.packed(index, gradient);
    this.#added.add(index);
  }

  #start({ values, wire }: Bucket): void {
    const dtype = this.#compression;
    if (wire) convert(wire, values, dtype!);
    if (this.#blocking) this.#comm.allreduceSync(wire ?? values, { dtype });
    // A failure also fails the step's last collective, which reports it.
    else this.#comm.allreduce(wire ?? values, { dtype }).catch(() => undefined);
  }

  *#finish(calls: Calls, gradients: Gradients): Steps<Average> {
    this.#expect('adding');
    this.#phase = 'busy';
    const sum = this.#sum;
    try {
      for (let index = sum.views.length - 1; index >= 0 && sum.total > 0; index--)
        if (!this.#added.has(index)) this.#pack(index, gradients[index]);
      // Collectives run in order, so every bucket is done when this one is.
      yield calls.allreduce(sum.given, { op: 'or' });
      for (const { values, wire } of this.#buckets) if (wire) convert(values, wire, this.#compression!);
      const averages = sum.views.map((view, index) => (sum.given[index] ? view : undefined));
      return { gradients: averages, batchSize: sum.total, norm: this.#clip() };
    } finally {
      sum.reset();
      this.#phase = 'idle';
    }
  }

  #clip(): number | undefined {
    if (this.#maxNorm === undefined) return undefined;
    const { flat, total } = this.#sum;
    const norm = total > 0 ? Math.sqrt(sumOfSquares(flat)) : 0;
    clip(flat, norm, this.#maxNorm);
    return norm;
  }
}
