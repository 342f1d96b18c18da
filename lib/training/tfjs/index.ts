/** Data-parallel training for TensorFlow.js. */
import * as tf from '@tensorflow/tfjs';

import { show } from '../../api/request.js';
import type { Communicator } from '../../communicator.js';
import { checkReplicas as checkArrays, checkShapes } from '../agreement.js';
import { broadcastState } from '../broadcast.js';
import { type Place, shareOf } from '../sampler.js';
import { adaptFit, type DataParallel } from './fit.js';
import { type DistributeOptions, type NamedGradients, Replica } from './replica.js';
import { getStartingState, getState, type Model, setState, variablesOf } from './state.js';

export { init } from '../../init.js';
export { averageMetrics, averageMetricsSync } from '../metrics.js';
export { DistributedSampler } from '../sampler.js';
export { getState, setState, type TrainingState } from './state.js';
export type { DataParallel, DistributeOptions, Model };

/** Each distributed optimizer's own `applyGradients`. */
const originals = new WeakMap<tf.Optimizer, (gradients: NamedGradients) => void>();

/**
 * Gives every rank rank 0's weights and optimizer state, and makes the optimizer average each step's gradients
 * over the ranks. Returns the same optimizer. Calling it again moves the optimizer to another communicator.
 */
export async function distribute<T extends tf.Optimizer>(
  comm: Communicator,
  model: Model,
  optimizer: T,
  options: DistributeOptions = {},
): Promise<T & DataParallel> {
  if (typeof optimizer?.applyGradients !== 'function')
    throw new TypeError('optimizer must be a tf.Optimizer, such as tf.train.adam().');
  const applyLocally = originals.get(optimizer) ?? optimizer.applyGradients.bind(optimizer);
  const replica = new Replica(comm, model, applyLocally, options);
  await checkShapes(
    comm,
    variablesOf(model).map(({ shape }) => shape),
  );
  const read = originals.has(optimizer) ? getState : getStartingState;
  // Rank 0 loads its own state too, since Adam works out its bias corrections anew when it is loaded.
  await setState(
    model,
    optimizer,
    await broadcastState(comm, comm.rank === 0 ? await read(model, optimizer) : undefined),
  );

  originals.set(optimizer, applyLocally);
  if (model instanceof tf.LayersModel) adaptFit(model);
  const distributed: T & DataParallel = Object.assign(optimizer, {
    comm,
    batchSize: 1,
    join: () => replica.join(),
    applyGradients: (gradients: NamedGradients) => replica.applyGradients(gradients, distributed.batchSize),
  });
  return distributed;
}

/** A model with several inputs or outputs takes a tensor for each, in a list or by name. */
type Rows = tf.Tensor | tf.Tensor[] | tf.NamedTensorMap;

/** This rank's share of the samples: rows of a tensor, or elements of a dataset. Every rank gives the same data. */
export function shard<T extends Rows>(comm: Place, data: T): T;
export function shard<T extends tf.TensorContainer>(
  comm: Place,
  data: tf.data.Dataset<T>,
): tf.data.Dataset<T>;
export function shard(comm: Place, data: Rows | tf.data.Dataset<tf.TensorContainer>): unknown {
  if (data instanceof tf.Tensor) {
    // Every size-th row, so that data which is sorted by class still gives each rank all classes.
    const [start, end] = shareOf(comm, data.shape[0]);
    const rows = Int32Array.from({ length: end - start }, (_, index) => comm.rank + index * comm.size);
    return tf.tidy(() => tf.gather(data, rows));
  }
  if (!(data instanceof tf.data.Dataset)) {
    const tensors = Object.entries<unknown>(data ?? {});
    if (tensors.length === 0 || !tensors.every(([, tensor]) => tensor instanceof tf.Tensor))
      throw new TypeError(
        `data must be a tensor, a list or object of tensors, or a dataset, not ${show(data)}.`,
      );
    const shares = tensors.map(([name, tensor]) => [name, shard(comm, tensor as tf.Tensor)] as const);
    return Array.isArray(data) ? shares.map(([, share]) => share) : Object.fromEntries(shares);
  }
  return tf.data.generator(async function* () {
    const elements = await data.iterator();
    for (let index = 0, next; !(next = await elements.next()).done; index++) {
      if (index % comm.size === comm.rank) yield next.value;
      else tf.dispose(next.value);
    }
  } as () => never);
}

/** Rejects with `ERR_MISMATCH` unless all ranks hold the same weights, to the bit. Resolves to a hash of this rank's. */
export async function checkReplicas(comm: Communicator, model: Model): Promise<string> {
  return checkArrays(
    comm,
    variablesOf(model).map((variable) => variable.dataSync()),
  );
}
