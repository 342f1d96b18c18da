/** Data-parallel training for jax-js. As everywhere in jax-js, a function takes ownership of the arrays it is given. */
import { type JsTree, type JsTreeDef, numpy as np, tree } from '@jax-js/jax';

import type { Communicator } from '../communicator.js';
import type { TypedArray } from '../data-types.js';
import { checkAlike, checkReplicas as checkArrays } from './agreement.js';
import type { Weighting } from './arguments.js';
import { broadcastParameters as broadcastArrays, type RootOption } from './broadcast.js';
import { GradientReducer, type ReducerOptions } from './gradient-reducer.js';
import { type Calls, runAwaited, runBlocking, type Steps } from './twins.js';

export { init } from '../init.js';
export { averageMetrics, averageMetricsSync } from './metrics.js';
export { DistributedSampler } from './sampler.js';

/** Nested objects and lists of arrays. An interface does not pass for a `JsTree`, so this is looser. */
export type Tree = object;
export type AverageOptions = Omit<ReducerOptions, 'inPlace'> & Weighting;

/** A program may average a few trees in turn. One whose shapes keep changing must not hoard memory. */
const KEPT_REDUCERS = 8;
const reducers = new WeakMap<Communicator, Map<string, GradientReducer>>();

/** A tree's leaves and what ranks must agree on about them. */
class Flattened<T extends Tree> {
  readonly leaves: np.Array[];
  readonly facts: string[];
  private readonly structure: JsTreeDef;

  constructor(root: T) {
    [this.leaves, this.structure] = tree.flatten(root as JsTree<np.Array>);
    const stray = this.leaves.findIndex((leaf) => !(leaf instanceof np.Array));
    if (stray >= 0)
      throw new TypeError(`Leaf ${stray} of the tree is not an array, or is being traced by jit or grad.`);
    this.facts = [
      `the tree ${this.structure.toString()}`,
      ...this.leaves.map(({ dtype, shape }, index) => `leaf ${index} of ${dtype}[${shape.join(', ')}]`),
    ];
  }

  read(): TypedArray[] {
    return this.leaves.map((leaf) => leaf.dataSync() as TypedArray);
  }

  rebuild(values: readonly (ArrayBufferView | undefined)[]): T {
    const leaves = this.leaves.map(({ shape, dtype, device }, index) => {
      const data = values[index] as Float32Array<ArrayBuffer> | undefined;
      // jax-js cannot make an array from no values.
      return data?.length ? np.array(data, { shape, dtype, device }) : np.zeros(shape, { dtype, device });
    });
    return tree.unflatten(this.structure, leaves) as T;
  }
}

/** Returns the root's tree: parameters, or an optimizer's state. Every rank gives one of the same structure. */
export async function broadcastParameters<T extends Tree>(
  comm: Communicator,
  parameters: T,
  options?: RootOption,
): Promise<T> {
  const flat = new Flattened(parameters);
  await runAwaited(comm, (calls) => checkAlike(calls, comm, flat.facts));
  const values = flat.read();
  await broadcastArrays(comm, values, options);
  return flat.rebuild(values);
}

/** Rejects with `ERR_MISMATCH` unless all ranks hold the same bits. Resolves to a hash of this rank's. */
export async function checkReplicas(comm: Communicator, parameters: Tree): Promise<string> {
  return checkArrays(comm, new Flattened(parameters).read());
}

function* average<T extends Tree>(
  calls: Calls,
  comm: Communicator,
  gradients: T,
  { batchSize, ...options }: AverageOptions = {},
): Steps<T> {
  const flat = new Flattened(gradients);
  const key = JSON.stringify([flat.facts, options]);
  const known = reducers.get(comm) ?? new Map<string, GradientReducer>();
  reducers.set(comm, known);
  let reducer = known.get(key);
  if (!reducer) {
    reducer = new GradientReducer(
      comm,
      flat.leaves.map(({ shape }) => shape),
      options,
    );
    yield* checkAlike(calls, comm, flat.facts);
    if (known.size === KEPT_REDUCERS) known.delete(known.keys().next().value!);
    known.set(key, reducer);
  }
  const values = flat.read() as Float32Array[];
  const step = calls.blocking
    ? reducer.reduceSync(values, { batchSize })
    : reducer.reduce(values, { batchSize });
  return flat.rebuild(((yield step) as Awaited<typeof step>).gradients);
}

/** The mean of every rank's tree of float32 gradients, weighted by their batch sizes. */
export function averageGradients<T extends Tree>(
  comm: Communicator,
  gradients: T,
  options?: AverageOptions,
): Promise<T> {
  return runAwaited(comm, (calls) => average(calls, comm, gradients, options));
}

export function averageGradientsSync<T extends Tree>(
  comm: Communicator,
  gradients: T,
  options?: AverageOptions,
): T {
  return runBlocking(comm, (calls) => average(calls, comm, gradients, options));
}
