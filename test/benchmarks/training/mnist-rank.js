// One rank of mnist.js: times model.fit() on the network of examples/mnist.
import * as tf from '@tensorflow/tfjs';
import { distribute, init, shard } from 'ringwire/tfjs';

import { training } from '../../../dist/examples/mnist/digits.js';
import { createModel, LEARNING_RATE, toTensors } from '../../../dist/examples/mnist/tfjs-model.js';
import { report } from '../../support/report.js';

const { batchSize, apart, steps } = JSON.parse(process.argv[2]);
const comm = await init();
const model = createModel();
const optimizer = tf.train.adam(LEARNING_RATE);
// One rank is plain tfjs, so that the wrapper's cost counts against two.
if (comm.size > 1 && !apart) await distribute(comm, model, optimizer);
model.compile({ optimizer, loss: 'categoricalCrossentropy' });
const [images, labels] = toTensors(training.take()).map((tensor) => shard(comm, tensor));

const ends = [];
const callbacks = { onEpochEnd: () => void ends.push(performance.now()) };
const epochs = Math.round(steps / Math.ceil(training.length / comm.size / batchSize));
ends.push(performance.now());
await model.fit(images, labels, { epochs, batchSize, verbose: 0, callbacks });
report(ends.slice(1).map((end, index) => (1000 * training.length) / (end - ends[index])));
await comm.close();
