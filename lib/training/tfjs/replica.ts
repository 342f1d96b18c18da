import * as tf from '@tensorflow/tfjs';

import { checkInteger } from '../../api/request.js';
import type { Communicator } from '../../communicator.js';
import { readBatchSize } from '../arguments.js';
import { type Average, GradientReducer, type ReducerOptions } from '../gradient-reducer.js';
import type { Gradients } from '../layout.js';
import { assign, copyOf, type Model, variablesOf } from './state.js';

export interface DistributeOptions extends Omit<ReducerOptions, 'inPlace'> {
  /** The batches that each rank adds up, with no communication, for one update. 1 unless given. */
  batchesPerStep?: number;
}

export type NamedGradients = Parameters<tf.Optimizer['applyGradients']>[0];

interface WasmBackend {
  typedArrayFromHeap(tensor: tf.Tensor): unknown;
}

/** Good until the next tensor is made. On wasm, `dataSync()` would copy, and the copies keep the collector busy. */
function valuesOf(tensor: tf.Tensor): Float32Array {
  if (tf.getBackend() !== 'wasm') return tensor.dataSync<'float32'>();
  tensor.throwIfDisposed();
  return (tf.backend() as unknown as WasmBackend).typedArrayFromHeap(tensor) as Float32Array;
}

/** One rank's copy of a model, which takes the same steps as all the others. */
export class Replica {
  private readonly options: ReducerOptions;
  private readonly batchesPerStep: number;
  private batches = 0;
  private trainable: readonly tf.Variable[] = [];
  private reducer: GradientReducer;
  /** What each variable that is not trained held after the last step. Assigning to one changes its `dataId`. */
  private readonly synchronised = new WeakMap<tf.Variable, object>();

  constructor(
    readonly comm: Communicator,
    private readonly model: Model,
    private readonly applyLocally: (gradients: NamedGradients) => void,
    { batchesPerStep = 1, ...options }: DistributeOptions,
  ) {
    // The cpu backend's arrays are its tensors' own memory.
    this.options = { ...options, inPlace: false };
    this.batchesPerStep = checkInteger('batchesPerStep', batchesPerStep, 1, 2 ** 31);
    this.reducer = new GradientReducer(comm, [], options);
  }

  applyGradients(named: NamedGradients, batchSize: number): void {
    readBatchSize({ batchSize });
    if (this.batches === 0) this.followTrainable();
    const gradients = this.read(named);
    if (++this.batches < this.batchesPerStep) this.reducer.accumulate(gradients, { batchSize });
    else this.update(this.reducer.reduceSync(gradients, { batchSize }));
  }

  join(): void {
    if (this.batches === 0) this.followTrainable();
    for (let step; !(step = this.reducer.reduceSync()).done;) this.update(step);
    this.batches = 0;
  }

  /** Layers can be frozen and thawed between steps. */
  private followTrainable(): void {
    const now = variablesOf(this.model).filter((variable) => variable.trainable);
    if (
      now.length === this.trainable.length &&
      now.every((variable, index) => variable === this.trainable[index])
    )
      return;
    this.trainable = now;
    this.reducer = new GradientReducer(
      this.comm,
      now.map(({ shape }) => shape),
      this.options,
    );
  }

  private read(named: NamedGradients): Gradients {
    const byName = new Map<string, tf.Tensor | undefined>(
      Array.isArray(named) ? named.map(({ name, tensor }) => [name, tensor]) : Object.entries(named),
    );
    const tensors = this.trainable.map(({ name }) => byName.get(name));
    for (const { name } of this.trainable) byName.delete(name);
    for (const [name, tensor] of byName) {
      if (!tensor) continue;
      throw new TypeError(
        `There is a gradient for ${name}, which is not a trainable variable of the model given to distribute(). ` +
          'Give distribute() all the variables to train, or give minimize() a list without this one.',
      );
    }
    return tensors.map((tensor) => tensor && valuesOf(tensor));
  }

  private update({ gradients, batchSize }: Average): void {
    this.batches = 0;
    if (batchSize === 0) return;
    // The wasm backend copies values into its heap. Others keep the array, which the next step overwrites.
    const copies = tf.getBackend() === 'wasm';
    // Optimizers find a variable's slots by its place in this list, so it always has them all.
    const named = this.trainable.map(({ name, shape }, index) => {
      const values = gradients[index];
      return { name, tensor: (values && tf.tensor(copies ? values : values.slice(), shape)) as tf.Tensor };
    });
    try {
      this.applyLocally(named);
    } finally {
      for (const { tensor } of named) tensor?.dispose();
    }
    this.shareUntrained();
  }

  /** A forward pass changes some variables, such as batch normalization's means. All take those of the first rank that has. */
  private shareUntrained(): void {
    const { comm, synchronised } = this;
    const untrained = variablesOf(this.model).filter((variable) => !variable.trainable);
    if (untrained.length === 0) return;
    const roots = Int32Array.from(untrained, (variable) =>
      synchronised.get(variable) === variable.dataId ? comm.size : comm.rank,
    );
    comm.allreduceSync(roots, { op: 'min' }).forEach((root, index) => {
      const variable = untrained[index];
      if (root < comm.size) assign(variable, comm.broadcastSync(copyOf(variable), { root }));
      synchronised.set(variable, variable.dataId);
    });
  }
}
