// Trains a network on MNIST with TensorFlow.js and model.fit().
//
//   npx ringwire run -n 2 dist/examples/mnist/tfjs.js
import * as tf from '@tensorflow/tfjs';
import { checkReplicas, distribute, DistributedSampler, init } from 'ringwire/tfjs';

import { training } from './digits.js';
import { createModel, describeAccuracy, LEARNING_RATE, toTensors } from './tfjs-model.js';

const EPOCHS = 4;
const BATCH_SIZE = 128;

const comm = await init();
const model = createModel();
const optimizer = await distribute(comm, model, tf.train.adam(LEARNING_RATE));
model.compile({ optimizer, loss: 'categoricalCrossentropy' });
const share = new DistributedSampler(comm, training.length, { seed: 1 }).indices();
const [images, labels] = toTensors(training.take(share));

let epochStart = performance.now();
await model.fit(images, labels, {
  epochs: EPOCHS,
  batchSize: Math.ceil(BATCH_SIZE / comm.size),
  // fit() has no seed for its own shuffle. Without that, every run gives the same weights.
  shuffle: false,
  verbose: 0,
  callbacks: {
    onEpochEnd(epoch, logs) {
      const speed = Math.round((1000 * training.length) / (performance.now() - epochStart));
      if (comm.rank === 0)
        console.log(`epoch ${epoch + 1}/${EPOCHS}: loss ${logs?.loss.toFixed(4)}, ${speed} samples/s`);
      epochStart = performance.now();
    },
  },
});

if (comm.rank === 0) console.log(describeAccuracy(model));
console.log(`rank ${comm.rank} weights ${await checkReplicas(comm, model)}`);
await comm.close();
