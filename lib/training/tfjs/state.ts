/** A model's and an optimizer's tensors as plain data. */
import * as tf from '@tensorflow/tfjs';

/** A layers model, or the variables of a model that is written by hand. */
export type Model = tf.LayersModel | readonly tf.Variable[];

type Values = Float32Array | Int32Array | Uint8Array;

export interface TrainingState {
  weights: Values[];
  /** Which variable each is for, counted layer by layer. Without it, they are in the model's present order. */
  places?: number[];
  /** Empty until the optimizer has made a step. */
  slots: { name: string; shape: number[]; dtype: tf.DataType; values: Values }[];
}

/** In the model's order, which is the same on every rank. Their names may not be. */
export function variablesOf(model: Model): readonly tf.Variable[] {
  if (model instanceof tf.LayersModel) return model.weights.map((weight) => weight.read() as tf.Variable);
  if (model instanceof Array && model.every((variable) => variable instanceof tf.Variable)) return model;
  throw new TypeError('model must be a tf.LayersModel or an array of tf.Variable.');
}

function weightsByLayer(layer: tf.layers.Layer): tf.LayerVariable[] {
  if (layer instanceof tf.LayersModel) return layer.layers.flatMap(weightsByLayer);
  return layer.weights.toSorted((a, b) => a.id - b.id);
}

/** In an order that lasts: freezing a layer moves its variables to the end of the model's own. */
function placedVariablesOf(model: Model): readonly tf.Variable[] {
  if (!(model instanceof tf.LayersModel)) return model;
  return weightsByLayer(model).map((weight) => weight.read() as tf.Variable);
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
  const variables = variablesOf(model);
  const weights = variables.map(copyOf);
  const placeOf = new Map(placedVariablesOf(model).map((variable, place) => [variable, place]));
  const places = variables.map((variable) => placeOf.get(variable)!);
  const tensors = optimizer.iterations > 0 ? await optimizer.getWeights() : [];
  const slots = tensors.map(({ name, tensor }) => ({
    name,
    shape: tensor.shape,
    dtype: tensor.dtype,
    values: copyOf(tensor),
  }));
  // The step count is a new tensor, and the others are the optimizer's own.
  for (const { tensor } of tensors) if (!(tensor instanceof tf.Variable)) tensor.dispose();
  return { weights, places, slots };
}

/** The optimizers that have been given a state. Its slots are in order, and their names may be another process's. */
const loaded = new WeakSet<tf.Optimizer>();

/**
 * The state to start distributed steps from. Those find a slot by its variable's place among the model's trainable
 * ones, where the optimizer's steps so far went by the order of whichever gradients they were given.
 */
export async function getStartingState(model: Model, optimizer: tf.Optimizer): Promise<TrainingState> {
  const state = await getState(model, optimizer);
  const [count, ...slots] = state.slots;
  if (slots.length === 0 || loaded.has(optimizer)) return state;
  const trainable = variablesOf(model).filter((variable) => variable.trainable);
  const unplaced = new Map(slots.map((slot) => [slot.name, slot]));
  const kinds = new Set(slots.map(({ name }) => name.slice(name.lastIndexOf('/'))));
  // Adagrad's slots alone do not start at zero.
  const initial = Number(optimizer.getConfig().initialAccumulatorValue ?? 0);
  const placed = [...kinds].flatMap((kind) =>
    trainable.map(({ name, shape, dtype, size }) => {
      const slot = unplaced.get(name + kind);
      unplaced.delete(name + kind);
      return slot ?? { name: name + kind, shape, dtype, values: new Float32Array(size).fill(initial) };
    }),
  );
  // The slots of a model that was loaded from a file may have other names, and are in order.
  return unplaced.size > 0 ? state : { ...state, slots: [count, ...placed] };
}

export async function setState(
  model: Model,
  optimizer: tf.Optimizer,
  { weights, places, slots }: TrainingState,
): Promise<void> {
  const [own, placed] = [variablesOf(model), placedVariablesOf(model)];
  const variables = places?.map((place) => placed[place]) ?? own;
  if (weights.length !== own.length || weights.some(({ length }, index) => length !== variables[index]?.size))
    throw new RangeError("The state is another model's: its weights have other sizes.");
  variables.forEach((variable, index) => assign(variable, weights[index].slice()));
  if (slots.length > 0) loaded.add(optimizer);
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
