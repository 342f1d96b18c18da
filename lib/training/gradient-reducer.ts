import { checkInteger, show } from '../api/request.js';
import type { Communicator } from '../communicator.js';
import { checkAlike } from './agreement.js';
import { checkNoOtherOptions, readBatchSize, readMaxNorm, type Weighting } from './arguments.js';
import { type Bucket, Buckets } from './buckets.js';
import { GradientSum } from './gradient-sum.js';
import { describeShapes, type Gradients, Layout, type Shape } from './layout.js';
import { type Calls, runAwaited, runBlocking, type Steps } from './twins.js';
import { anyOverlap, blend, clip, convert, type HalfName, sumOfSquares } from './vectors.js';

/** Small enough to be reduced while it is still in cache, and large enough that ranks seldom wait for each other. */
const BUCKET_BYTES = 4 * 2 ** 20;
/** From here on, a call of its own costs a tensor less than packing it. */
const UNPACKED_BYTES = 256 * 1024;

export interface ReducerOptions {
  /** The float32 bytes that one allreduce takes. */
  bucketBytes?: number;
  /** Sends gradients as this type. They are still summed in float32. */
  compression?: HalfName;
  /** Scales the average down to this L2 norm, over all tensors. */
  maxNorm?: number;
  /** Lets `reduce` overwrite large gradients with their averages, which saves writing a second array. */
  inPlace?: boolean;
}

/** The same bits on every rank. */
export interface Average {
  /** They are good until the reducer's next use. Undefined where no rank gave a gradient. */
  readonly gradients: (Float32Array | undefined)[];
  /** The samples of all ranks. 0 means that no rank had any. */
  readonly batchSize: number;
  /** No rank gave a batch, not even an empty one: all are out of data. */
  readonly done: boolean;
  /** With `maxNorm`, the norm before clipping. */
  readonly norm: number | undefined;
}

/**
 * Averages gradients over the ranks, weighted by their batch sizes. A bucket is a stretch of the tensors laid
 * end to end. Buckets go from the last to the first, the order in which a backward pass fills them.
 */
export class GradientReducer {
  readonly #comm: Communicator;
  readonly #layout: Layout;
  readonly #sum: GradientSum;
  readonly #buckets: Buckets;
  readonly #wire: Uint16Array | undefined;
  readonly #inPlace: boolean;
  readonly #compression: HalfName | undefined;
  readonly #maxNorm: number | undefined;
  /** What the ranks must agree on, until they have been found to. */
  #unchecked: string[] | undefined;

  #phase: 'idle' | 'adding' | 'busy' = 'idle';
  readonly #added = new Set<number>();
  #unstarted = 0;
  /** Whether buckets are reduced by blocking calls in this step. */
  #blocking = false;

  /** A local call. The first step checks that every rank gave the same shapes and options. */
  constructor(comm: Communicator, shapes: readonly Shape[], options: ReducerOptions = {}) {
    const { bucketBytes = BUCKET_BYTES, compression, maxNorm, inPlace = false, ...others } = options;
    checkNoOtherOptions(others);
    if (![undefined, 'float16', 'bfloat16'].includes(compression))
      throw new TypeError(`compression must be 'float16' or 'bfloat16', not ${show(compression)}.`);
    this.#comm = comm;
    this.#compression = compression;
    this.#maxNorm = readMaxNorm(maxNorm);
    this.#inPlace = inPlace && !compression;
    this.#layout = new Layout(shapes);
    const bucketLength = Math.floor(checkInteger('bucketBytes', bucketBytes, 4, 2 ** 40) / 4);
    this.#buckets = new Buckets(this.#layout, bucketLength, (index) => this.#standsAlone(index));
    this.#sum = new GradientSum(comm, this.#layout);
    this.#wire = compression && comm.alloc(Uint16Array, this.#layout.length);
    this.#unchecked = [
      ...describeShapes(shapes),
      `bucketBytes ${bucketBytes}, compression ${compression}, maxNorm ${maxNorm}, inPlace ${inPlace}`,
    ];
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
    this.#pack(index, gradient, false);
  }

  /** Ends the step. Tensors that were not added count as zero. */
  finish(): Promise<Average> {
    return runAwaited(this.#comm, (calls) => this.#finish(calls, []));
  }

  finishSync(): Average {
    return runBlocking(this.#comm, (calls) => this.#finish(calls, []));
  }

  #standsAlone(index: number): boolean {
    return !this.#compression && 4 * this.#layout.lengthOf(index) >= UNPACKED_BYTES;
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
    if (this.#inPlace && gradients && anyOverlap(gradients.filter((gradient) => gradient != null)))
      throw new RangeError('With inPlace, no two gradients may share memory.');
    // An inline engine moves only while it is called, so there is nothing to overlap with.
    const blocking = calls.blocking && this.#comm.settings.progress === 'inline';
    yield* this.#begin(calls, gradients && batchSize, blocking);
    return yield* this.#finish(calls, gradients ?? []);
  }

  *#begin(calls: Calls, batchSize: number | undefined, blocking: boolean): Steps<void> {
    this.#expect('idle');
    this.#phase = 'busy';
    try {
      if (this.#unchecked) yield* checkAlike(calls, this.#comm, this.#unchecked);
      this.#unchecked = undefined;
      yield* this.#sum.weigh(calls, batchSize);
    } finally {
      this.#phase = 'idle';
    }
    this.#buckets.reset();
    this.#unstarted = this.#sum.total > 0 ? this.#buckets.all.length : 0;
    this.#blocking = blocking;
    this.#added.clear();
    this.#phase = 'adding';
  }

  #pack(index: number, gradient: Gradients[number], borrow: boolean): void {
    const { [index]: start, [index + 1]: end } = this.#layout.starts;
    const { all, of } = this.#buckets;
    const sum = this.#sum;
    for (const bucket of of[index].toReversed()) {
      const [from, to] = [Math.max(start, bucket.start) - start, Math.min(end, bucket.end) - start];
      if (borrow) bucket.borrowed = gradient!.subarray(from, to);
      else sum.pack(index, gradient, from, to);
      if (bucket.borrowed && sum.scale !== 1) blend(bucket.borrowed, bucket.borrowed, sum.scale);
      bucket.missing -= to - from;
      while (all[this.#unstarted - 1]?.missing === 0) this.#start(all[--this.#unstarted]);
    }
    sum.packed(index, gradient);
    this.#added.add(index);
  }

  #start({ start, end, borrowed }: Bucket): void {
    const packed = this.#sum.flat.subarray(start, end);
    const values = borrowed ?? packed;
    const wire = this.#wire?.subarray(start, end);
    if (wire) convert(wire, values, this.#compression!);
    const out = borrowed && !this.#inPlace ? packed : undefined;
    const options = { op: 'avg', dtype: this.#compression, out } as const;
    if (this.#blocking) this.#comm.allreduceSync(wire ?? values, options);
    // A failure also fails the step's last collective, which reports it.
    else this.#comm.allreduce(wire ?? values, options).catch(() => undefined);
  }

  *#finish(calls: Calls, gradients: Gradients): Steps<Average> {
    this.#expect('adding');
    this.#phase = 'busy';
    const sum = this.#sum;
    // A progress thread would copy a plain array twice.
    const mayBorrow =
      (this.#inPlace ? sum.scale > 0 : sum.scale === 1) && this.#comm.settings.progress === 'inline';
    const results = [...sum.views];
    try {
      for (let index = results.length - 1; index >= 0 && sum.total > 0; index--) {
        const gradient = gradients[index];
        const borrow = gradient != null && mayBorrow && this.#standsAlone(index) && !sum.given[index];
        if (borrow && this.#inPlace) results[index] = gradient;
        if (!this.#added.has(index)) this.#pack(index, gradient, borrow);
      }
      // Collectives run in order, so every bucket is done when this one is.
      yield calls.allreduce(sum.given, { op: 'or' });
      if (this.#wire) convert(sum.flat, this.#wire, this.#compression!);
      const averages = results.map((values, index) => (sum.given[index] ? values : undefined));
      return { gradients: averages, batchSize: sum.total, done: sum.done, norm: this.#clip(averages) };
    } finally {
      sum.reset();
      this.#buckets.reset();
      this.#phase = 'idle';
    }
  }

  #clip(averages: Gradients): number | undefined {
    if (this.#maxNorm === undefined) return undefined;
    const tensors = averages.filter((values) => values != null);
    const norm = Math.sqrt(tensors.reduce((squares, values) => squares + sumOfSquares(values), 0));
    for (const values of tensors) clip(values, norm, this.#maxNorm);
    return norm;
  }
}
