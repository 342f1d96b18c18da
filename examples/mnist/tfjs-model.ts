// A 784-128-10 network on the wasm backend of TensorFlow.js. Nothing here knows of ranks.
import '@tensorflow/tfjs-backend-wasm';

import * as tf from '@tensorflow/tfjs';

import { type Batch, heldOut, PIXELS } from './digits.js';

// Production mode leaves out the advice to install tfjs-node.
tf.enableProdMode();
await tf.setBackend('wasm');

export const LEARNING_RATE = 0.005;

export function createModel(): tf.LayersModel {
  const seeded = (seed: number): ReturnType<typeof tf.initializers.glorotNormal> =>
    tf.initializers.glorotNormal({ seed });
  return tf.sequential({
    layers: [
      tf.layers.dense({ inputShape: [PIXELS], units: 128, activation: 'relu', kernelInitializer: seeded(1) }),
      tf.layers.dense({ units: 10, activation: 'softmax', kernelInitializer: seeded(2) }),
    ],
  });
}

export function toTensors({ size, images, labels }: Batch): [images: tf.Tensor, labels: tf.Tensor] {
  return tf.tidy(() => [tf.tensor(images, [size, PIXELS]), tf.oneHot(labels, 10).toFloat()]);
}

export function describeAccuracy(model: tf.LayersModel): string {
  const [accuracy] = tf.tidy(() => {
    const [images, labels] = toTensors(heldOut.take());
    return tf.metrics
      .categoricalAccuracy(labels, model.apply(images) as tf.Tensor)
      .mean()
      .dataSync();
  });
  return `accuracy ${(100 * accuracy).toFixed(1)}% on ${heldOut.length} held-out digits`;
}
