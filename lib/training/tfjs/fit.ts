/** What `model.fit()` needs beside averaged gradients: the batch sizes, and ranks that agree at each epoch's end. */
import * as tf from '@tensorflow/tfjs';

import type { Communicator } from '../../communicator.js';
import { averageMetrics } from '../metrics.js';

export interface DataParallel {
  /** The communicator that gradients are averaged over. */
  readonly comm: Communicator;
  /** The samples behind this rank's next gradients, which weighs them. `fit()` sets it, and a custom loop may. */
  batchSize: number;
  /** For a rank that is out of batches: follows the others' steps until all have called it. `fit()` does so. */
  join(): void;
}

type TrainFunction = (data: tf.Tensor[]) => tf.Scalar[];

/** tfjs tells callbacks a batch's size only after its step, so it is read from the function that takes the step. */
interface Trainer {
  /** A sequential model leaves training to this one, which `compile()` replaces. */
  model?: Trainer;
  makeTrainFunction(): TrainFunction;
}

const adapted = new WeakSet<tf.LayersModel>();

function onBatch(model: tf.LayersModel, listener: (batchSize: number) => void): () => void {
  const trainer = (model as unknown as Trainer).model ?? (model as unknown as Trainer);
  trainer.makeTrainFunction = () => {
    const train = (Object.getPrototypeOf(trainer) as Trainer).makeTrainFunction.call(trainer);
    return (data) => {
      listener(data[0].shape[0]);
      return train(data);
    };
  };
  return () => delete (trainer as Partial<Trainer>).makeTrainFunction;
}

/** Puts callbacks around the program's own, so that those see the same logs, and stop together, on every rank. */
function surround(
  model: tf.LayersModel,
  optimizer: DataParallel,
  args: tf.ModelFitArgs,
  takeSamples: () => number,
): tf.ModelFitArgs {
  const first: tf.CustomCallbackArgs = {
    async onEpochEnd(_, logs = {}) {
      optimizer.join();
      Object.assign(logs, await averageMetrics(optimizer.comm, logs, { batchSize: takeSamples() }));
    },
  };
  const last: tf.CustomCallbackArgs = {
    async onEpochEnd() {
      const [stop] = await optimizer.comm.allreduce(Uint8Array.of(Number(model.stopTraining)), { op: 'or' });
      model.stopTraining = stop === 1;
    },
  };
  const callbacks = [first, ...[args.callbacks ?? []].flat(), last].map((callback) =>
    'setParams' in callback ? callback : new tf.CustomCallback(callback, args.yieldEvery),
  );
  return { ...args, callbacks };
}

/** Changes the training methods of this one model. They behave as before with an optimizer that is not distributed. */
export function adaptFit(model: tf.LayersModel): void {
  if (adapted.has(model)) return;
  adapted.add(model);
  for (const [name, argsAt] of [['fit', 2], ['fitDataset', 1], ['trainOnBatch']] as const) {
    const original = model[name].bind(model) as (...params: unknown[]) => Promise<never>;
    model[name] = async (...params: unknown[]) => {
      const optimizer = model.optimizer as (tf.Optimizer & DataParallel) | undefined;
      if (!optimizer?.comm) return original(...params);
      let samples = 0;
      const takeSamples = (): number => {
        const taken = samples;
        samples = 0;
        return taken;
      };
      if (argsAt) params[argsAt] = surround(model, optimizer, params[argsAt] ?? {}, takeSamples);
      const { batchSize } = optimizer;
      const stopListening = onBatch(model, (size) => (samples += optimizer.batchSize = size));
      try {
        return await original(...params);
      } finally {
        stopListening();
        optimizer.batchSize = batchSize;
      }
    };
  }
}
