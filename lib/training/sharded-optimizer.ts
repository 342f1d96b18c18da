import type { Communicator } from '../communicator.js';
import { checkAlike, checkArrays } from './agreement.js';
import { checkNoOtherOptions, readBatchSize, readMaxNorm, type Weighting } from './arguments.js';
import type { Average } from './gradient-reducer.js';
import { GradientSum } from './gradient-sum.js';
import { describeShapes, type Gradients, Layout } from './layout.js';
import { shareOf } from './sampler.js';
import { type Calls, runAwaited, runBlocking, type Steps } from './twins.js';
import { clip, sumOfSquares } from './vectors.js';

/** Changes this rank's shard of the parameters in place, given the same shard of the averaged gradients. `step` awaits it. */
export type Update = (parameters: Float32Array, gradients: Float32Array) => unknown;

export interface ShardingOptions {
  /** Scales the average down to this L2 norm, over all shards. */
  maxNorm?: number;
}

export type ShardedStep = Omit<Average, 'gradients'>;

/**
 * Each rank updates one shard of the parameters, laid end to end, and so keeps optimizer state for that shard
 * alone. A step is a reduce-scatter, the update and an allgather: the traffic of one allreduce.
 */
export class ShardedOptimizer {
  /** This rank's shard: its first element, and their number. */
  readonly start: number;
  readonly length: number;

  readonly #comm: Communicator;
  readonly #parameters: readonly Float32Array[];
  readonly #update: Update;
  readonly #maxNorm: number | undefined;
  readonly #layout: Layout;
  readonly #sum: GradientSum;
  readonly #counts: number[];
  readonly #shard: { parameters: Float32Array; gradients: Float32Array };
  #checked = false;
  #stepping = false;

  /** A local call. Each step reads and writes `parameters`. */
  constructor(
    comm: Communicator,
    parameters: readonly Float32Array[],
    update: Update,
    options: ShardingOptions = {},
  ) {
    const { maxNorm, ...others } = options;
    checkNoOtherOptions(others);
    if (typeof update !== 'function')
      throw new TypeError('update must be a function of parameters and gradients.');
    const layout = new Layout(checkArrays(parameters).map(({ length }) => length));
    layout.checkGradients(parameters);
    const { size } = comm;
    const shares = Array.from({ length: size }, (_, rank) => shareOf({ rank, size }, layout.length));
    this.#counts = shares.map(([start, end]) => end - start);
    [this.start] = shares[comm.rank];
    this.length = this.#counts[comm.rank];
    this.#comm = comm;
    this.#parameters = [...parameters];
    this.#update = update;
    this.#maxNorm = readMaxNorm(maxNorm);
    this.#layout = layout;
    this.#sum = new GradientSum(comm, layout);
    this.#shard = {
      parameters: comm.alloc(Float32Array, this.length),
      gradients: comm.alloc(Float32Array, this.length),
    };
  }

  /** Keeps a batch's gradients for the next step, with no communication. */
  accumulate(gradients: Gradients, weighting?: Weighting): void {
    this.#checkIdle();
    this.#sum.accumulate(gradients, readBatchSize(weighting));
  }

  /** Updates the parameters on every rank, unless no rank had a sample. A missing gradient counts as zero. */
  step(gradients?: Gradients, weighting?: Weighting): Promise<ShardedStep> {
    return runAwaited(this.#comm, (calls) => this.#step(calls, gradients, weighting));
  }

  stepSync(gradients?: Gradients, weighting?: Weighting): ShardedStep {
    return runBlocking(this.#comm, (calls) => this.#step(calls, gradients, weighting));
  }

  /** Joins every rank's shard of an array of state, for a checkpoint that any number of ranks can load. */
  gather(shard: Float32Array): Promise<Float32Array> {
    return this.#comm.allgather(shard, { counts: this.#counts });
  }

  #checkIdle(): void {
    if (this.#stepping) throw new TypeError('A step is under way. Await it first.');
  }

  *#step(
    calls: Calls,
    gradients: Gradients | undefined,
    weighting: Weighting | undefined,
  ): Steps<ShardedStep> {
    const batchSize = readBatchSize(weighting);
    if (gradients !== undefined) this.#layout.checkGradients(gradients);
    this.#checkIdle();
    this.#stepping = true;
    const [sum, shard, counts] = [this.#sum, this.#shard, this.#counts];
    try {
      if (!this.#checked)
        yield* checkAlike(calls, this.#comm, [
          ...describeShapes(this.#layout.shapes),
          `maxNorm ${this.#maxNorm}`,
        ]);
      this.#checked = true;
      yield* sum.weigh(calls, gradients && batchSize);
      if (sum.total === 0) return { batchSize: 0, done: sum.done, norm: this.#maxNorm && 0 };
      sum.views.forEach((_, index) => sum.pack(index, gradients?.[index]));
      yield calls.reduceScatter(sum.flat, { op: 'avg', out: shard.gradients, counts });
      const norm = yield* this.#clip(calls);
      this.#readShard();
      const updating = this.#update(shard.parameters, shard.gradients);
      if (calls.blocking && updating instanceof Promise)
        throw new TypeError('stepSync() cannot wait for an async update. Use step().');
      yield updating;
      // The gradients are done with, so their memory takes the new parameters.
      yield calls.allgather(shard.parameters, { out: sum.flat, counts });
      this.#parameters.forEach((parameter, index) => parameter.set(sum.views[index]));
      return { batchSize: sum.total, done: false, norm };
    } finally {
      sum.reset();
      this.#stepping = false;
    }
  }

  *#clip(calls: Calls): Steps<number | undefined> {
    if (this.#maxNorm === undefined) return undefined;
    const squares = Float64Array.of(sumOfSquares(this.#shard.gradients));
    yield calls.allreduce(squares);
    const norm = Math.sqrt(squares[0]);
    clip(this.#shard.gradients, norm, this.#maxNorm);
    return norm;
  }

  #readShard(): void {
    this.#parameters.forEach((parameter, index) => {
      const offset = this.#layout.starts[index] - this.start;
      const part = parameter.subarray(Math.max(0, -offset), Math.max(0, this.length - offset));
      if (part.length > 0) this.#shard.parameters.set(part, Math.max(0, offset));
    });
  }
}
