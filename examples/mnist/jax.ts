// Trains a convolutional network on MNIST with jax-js and a loop of its own.
//
//   npx ringwire run -n 2 dist/examples/mnist/jax.js
import { jit, lax, nn, numpy as np, random, tree, valueAndGrad } from '@jax-js/jax';
import {
  averageGradients,
  averageMetrics,
  broadcastParameters,
  checkReplicas,
  DistributedSampler,
  init,
} from 'ringwire/jax';

import { type Batch, heldOut, SIDE, training } from './digits.js';

const EPOCHS = 2;
const BATCH_SIZE = 64;
const LEARNING_RATE = 0.1;
const MOMENTUM = 0.9;
const FILTERS = 8;
/** A 5 x 5 filter with a stride of 2 leaves 12 x 12 pixels. */
const FEATURES = FILTERS * 12 * 12;

type Parameters = Record<'filters' | 'weights' | 'biases', np.Array>;

function predict({ filters, weights, biases }: Parameters, images: np.Array): np.Array {
  const features = nn.relu(lax.conv(images, filters, [2, 2], 'VALID'));
  return np.matmul(features.reshape([-1, FEATURES]), weights).add(biases);
}

const lossAndGradients = jit(
  valueAndGrad((parameters: Parameters, images: np.Array, labels: np.Array) =>
    nn.logSoftmax(predict(parameters, images)).mul(nn.oneHot(labels, 10)).sum(1).mean().neg(),
  ),
);

function toArrays({ size, images, labels }: Batch): [images: np.Array, labels: np.Array] {
  return [np.array(images, { shape: [size, 1, SIDE, SIDE] }), np.array(labels)];
}

/** `a + scale * b` */
function addScaled(a: Parameters, scale: number, b: Parameters): Parameters {
  return tree.map((x: np.Array, y: np.Array) => x.add(y.mul(scale)), a, b);
}

const comm = await init();
let parameters = await broadcastParameters<Parameters>(comm, {
  filters: random.normal(random.key(1), [FILTERS, 1, 5, 5]).mul(0.2),
  weights: random.normal(random.key(2), [FEATURES, 10]).mul(0.03),
  biases: np.zeros([10]),
});
let velocity: Parameters = tree.map((leaf: np.Array) => np.zerosLike(leaf), tree.ref(parameters));

const sampler = new DistributedSampler(comm, training.length, { seed: 1, dropLast: true });
for (let epoch = 0; epoch < EPOCHS; epoch++) {
  let [lossSum, samples] = [0, 0];
  for (const indices of sampler.batches(epoch, BATCH_SIZE)) {
    const batchSize = indices.length;
    const [loss, gradients] = lossAndGradients(tree.ref(parameters), ...toArrays(training.take(indices)));
    velocity = addScaled(await averageGradients(comm, gradients, { batchSize }), MOMENTUM, velocity);
    parameters = addScaled(parameters, -LEARNING_RATE, tree.ref(velocity));
    lossSum += loss.item() * batchSize;
    samples += batchSize;
  }
  const { loss } = await averageMetrics(comm, { loss: lossSum / samples }, { batchSize: samples });
  if (comm.rank === 0) console.log(`epoch ${epoch + 1}/${EPOCHS}: loss ${loss.toFixed(4)}`);
}

if (comm.rank === 0) {
  const [images, labels] = toArrays(heldOut.take());
  const correct = np
    .argmax(predict(tree.ref(parameters), images), 1)
    .equal(labels)
    .astype(np.float32)
    .mean();
  console.log(`accuracy ${(100 * correct.item()).toFixed(1)}% on ${heldOut.length} held-out digits`);
}
console.log(`rank ${comm.rank} weights ${await checkReplicas(comm, parameters)}`);
await comm.close();
