// Trains on MNIST with TensorFlow.js, and goes on when a rank dies. Try `kill -9` on a pid that it prints.
//
//   npx ringwire run -n 3 --on-failure continue dist/examples/mnist/elastic.js
//
// With `--on-failure restart`, a new process takes the dead one's place.
import * as tf from '@tensorflow/tfjs';
import { runElastic } from 'ringwire/recovery';
import { checkReplicas, distribute, DistributedSampler, getState, setState } from 'ringwire/tfjs';

import { training } from './digits.js';
import { createModel, describeAccuracy, LEARNING_RATE, toTensors } from './tfjs-model.js';

const EPOCHS = 4;
/** Of all ranks together, so that their number does not change what is learnt. */
const BATCH_SIZE = 128;
const STEPS_PER_EPOCH = Math.ceil(training.length / BATCH_SIZE);

const model = createModel();
const adam = tf.train.adam(LEARNING_RATE);
let optimizer: Awaited<ReturnType<typeof distribute>>;

const { comm } = await runElastic({
  state: await getState(model, adam),
  steps: EPOCHS * STEPS_PER_EPOCH,
  commitEvery: 10,

  async onRestore({ comm, state, step }, { by }) {
    await setState(model, adam, state);
    optimizer = await distribute(comm, model, adam);
    console.log(`rank ${comm.rank} of ${comm.size} (pid ${process.pid}) at step ${step}: ${by.join(', ')}`);
  },

  step({ comm, step }) {
    const [epoch, batch] = [Math.floor(step / STEPS_PER_EPOCH), step % STEPS_PER_EPOCH];
    const indices = new DistributedSampler(comm, training.length, { seed: 1 }).batches(epoch, BATCH_SIZE)[
      batch
    ];
    optimizer.batchSize = indices.length;
    tf.tidy(() => {
      const [images, labels] = toTensors(training.take(indices));
      optimizer.minimize(() =>
        tf.metrics.categoricalCrossentropy(labels, model.apply(images) as tf.Tensor).mean(),
      );
    });
    if (comm.rank === 0 && batch === STEPS_PER_EPOCH - 1) console.log(`epoch ${epoch + 1}/${EPOCHS}`);
  },

  beforeCommit: async ({ state }) => Object.assign(state, await getState(model, adam)),
});

// A rank that was told to leave has no communicator.
if (comm) {
  if (comm.rank === 0) console.log(describeAccuracy(model));
  console.log(`rank ${comm.rank} weights ${await checkReplicas(comm, model)}`);
  await comm.close();
}
