/** A model's and an optimizer's tensors as plain data. */
import * as tf from '@tensorflow/tfjs';

/** A layers model, or the variables of a model that is written by hand. */
export type Model = tf.LayersModel | readonly tf.Variable[];

type Values = Float32Array | Int32Array | Uint8Array;

export interface TrainingState {
  weights: Values[];
  /** Empty until the optimizer has made a step. */
  slots: { name: string; shape: number[]; dtype: tf.DataType; values: Values }[];
}

/** In the model's order, which is the same on every rank. Their names may not be. */
export function variablesOf(model: Model): readonly tf.Variable[] {
  if (model instanceof tf.LayersModel) return model.weights.map((weight) => weight.read() as tf.Variable);
  if (model instanceof Array && model.every((variable) => variable instanceof tf.Variable)) return model;
  throw new TypeError('model must be a tf.LayersModel or an array of tf.Variable.');
}

/** On the cpu backend `dataSync()` is the tensor's own memory, which other tensors may share. */
export function copyOf(tensor: tf.Tensor): Values {
  return tensor.dataSync().slice();
}

export function assign(variable: tf.Variable, values: Values): void {
  tf.tidy(() => variable.assign(tf.tensor(values, variable.shape, variable.dtype)));
}

/** A copy of the weights and of the optimizer's state, for a checkpoint. */
export async function getState(model: Model, optimizer: tf.Optimizer): Promise<TrainingState> {
  const weights = variablesOf(model).map(copyOf);
  const tensors = optimizer.iterations > 0 ? await optimizer.getWeights() : [];
  const slots = tensors.map(({ name, tensor }) => ({
    name,
    shape: tensor.shape,
    dtype: tensor.dtype,
    values: copyOf(tensor),
  }));
  // The step count is a new tensor, and the others are the optimizer's own.
  for (const { tensor } of tensors) if (!(tensor instanceof tf.Variable)) tensor.dispose();
  return { weights, slots };
}

export async function setState(
  model: Model,
  optimizer: tf.Optimizer,
  { weights, slots }: TrainingState,
): Promise<void> {
  const variables = variablesOf(model);
  if (
    weights.length !== variables.length ||
    variables.some(({ size }, index) => size !== weights[index].length)
  )
    throw new RangeError("The state is another model's: its weights have other sizes.");
  variables.forEach((variable, index) => assign(variable, weights[index].slice()));
  if (slots.length === 0 && optimizer.iterations === 0) return;
  const replaced = await optimizer.getWeights();
  const tensors =
    slots.length > 0
      ? slots.map(({ name, shape, dtype, values }) => ({
          name,
          tensor: tf.tensor(values.slice(), shape, dtype),
        }))
      : [{ name: 'iter', tensor: tf.scalar(0, 'int32') }];
  await optimizer.setWeights(tensors);
  for (const { tensor } of [...replaced, ...tensors]) tensor.dispose();
}
