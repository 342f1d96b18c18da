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

type BatchFunction = (data: tf.Tensor[]) => tf.Scalar[];

/** tfjs tells callbacks of a batch only after its step, and of validation never, so these are listened to. */
interface Trainer {
  /** A sequential model leaves training to this one, which `compile()` replaces. */
  model?: Trainer;
  metricsNames: string[];
  testFunction: BatchFunction;
  makeTrainFunction(): BatchFunction;
  makeTestFunction(): void;
  testLoop(...params: unknown[]): tf.Scalar[];
}

const HOOKS = [
  'onTrainBegin',
  'onEpochBegin',
  'onBatchBegin',
  'onBatchEnd',
  'onEpochEnd',
  'onTrainEnd',
] as const;

const adapted = new WeakSet<tf.LayersModel>();

/** A callback that calls `onAny` at every event, and reads no tensor. */
function createCallback(onAny: () => void, onEpochEnd: (logs: tf.Logs) => Promise<void>): tf.CustomCallback {
  const callback = new tf.CustomCallback({}, 'never');
  for (const hook of HOOKS) {
    callback[hook] = async (_?: unknown, logs: unknown = {}) => {
      onAny();
      if (hook === 'onEpochEnd') await onEpochEnd(logs as tf.Logs);
    };
  }
  return callback;
}

/** One call of a training method on one rank. */
class Fit {
  private epoch = { trained: 0, validated: 0, joined: false };
  /** Whether an evaluation now would be tfjs's validation. The program's callbacks may make their own, on any rank. */
  private validating = false;

  constructor(
    private readonly model: tf.LayersModel,
    private readonly optimizer: DataParallel,
  ) {}

  /** Returns a function that stops it. */
  listen(): () => void {
    const { model, optimizer } = this;
    const trainer = (model as unknown as Trainer).model ?? (model as unknown as Trainer);
    const plain = Object.getPrototypeOf(trainer) as Trainer;
    const listeners: Partial<Trainer> = {
      makeTrainFunction: () => {
        const train = plain.makeTrainFunction.call(trainer);
        return (data) => {
          this.epoch.trained += optimizer.batchSize = data[0].shape[0];
          return train(data);
        };
      },
      makeTestFunction: () => {
        plain.makeTestFunction.call(trainer);
        const test = trainer.testFunction;
        trainer.testFunction = (data) => {
          if (this.validating) {
            // The weights to validate are those after the last step of any rank.
            this.join();
            this.epoch.validated += data[0].shape[0];
          }
          return test(data);
        };
      },
      testLoop: (...params) => {
        const means = plain.testLoop.apply(trainer, params);
        // tfjs has no results for an empty share, and would fail on that.
        return means.length > 0 ? means : trainer.metricsNames.map(() => tf.scalar(NaN));
      },
    };
    // A callback may call trainOnBatch().
    const outer = Object.keys(listeners).map((name) => [name, Reflect.get(trainer, name) as unknown]);
    const { batchSize } = optimizer;
    Object.assign(trainer, listeners);
    return () => {
      Object.assign(trainer, Object.fromEntries(outer));
      optimizer.batchSize = batchSize;
      this.validating = false;
    };
  }

  /** Puts callbacks around the program's own, so that those see the same logs, and stop together, on every rank. */
  surround(args: tf.ModelFitArgs): tf.ModelFitArgs {
    const own = [args.callbacks ?? {}]
      .flat()
      .map((callback) =>
        'setParams' in callback ? callback : new tf.CustomCallback(callback, args.yieldEvery),
      );
    const validates = Boolean(args.validationData || args.validationSplit);
    const first = createCallback(
      () => (this.validating = false),
      (logs) => this.endEpoch(logs),
    );
    const last = createCallback(
      () => (this.validating = validates),
      () => this.stopTogether(),
    );
    return { ...args, callbacks: [first, ...own, last] };
  }

  private join(): void {
    if (!this.epoch.joined) this.optimizer.join();
    this.epoch.joined = true;
  }

  private async endEpoch(logs: tf.Logs): Promise<void> {
    this.join();
    const { trained, validated } = this.epoch;
    this.epoch = { trained: 0, validated: 0, joined: false };
    const [training, validation]: tf.Logs[] = [{}, {}];
    for (const [name, value] of Object.entries<number | tf.Tensor | undefined>(logs)) {
      const group = name.startsWith('val_') ? validation : training;
      if (value !== undefined) group[name] = value instanceof tf.Tensor ? value.dataSync()[0] : value;
      tf.dispose(value);
      delete logs[name];
    }
    const { comm } = this.optimizer;
    Object.assign(logs, await averageMetrics(comm, validation, { batchSize: validated }));
    Object.assign(logs, await averageMetrics(comm, training, { batchSize: trained }));
  }

  private async stopTogether(): Promise<void> {
    const { model, optimizer } = this;
    const [stop] = await optimizer.comm.allreduce(Uint8Array.of(Number(model.stopTraining)), { op: 'or' });
    model.stopTraining = stop === 1;
  }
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
      const fit = new Fit(model, optimizer);
      if (argsAt) params[argsAt] = fit.surround(params[argsAt] ?? {});
      const stopListening = fit.listen();
      try {
        return await original(...params);
      } finally {
        stopListening();
      }
    };
  }
}
