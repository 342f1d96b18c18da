// Trains small models on all ranks, and again alone on the combined batches. Reports a hash of each one's weights.
import '@tensorflow/tfjs-backend-wasm';

import assert from 'node:assert/strict';

import * as tf from '@tensorflow/tfjs';
import {
  checkReplicas,
  distribute,
  DistributedSampler,
  getState,
  init,
  setState,
  shard,
} from 'ringwire/tfjs';

import { report } from '../support/report.js';

tf.enableProdMode();
const comm = await init();
const { rank, size } = comm;
const loss = 'meanSquaredError';
const quiet = { shuffle: false, verbose: 0 };

function createModel(seed, ...middle) {
  const dense = (units, options) =>
    tf.layers.dense({
      units,
      kernelInitializer: tf.initializers.glorotNormal({ seed: 1 + seed }),
      ...options,
    });
  return tf.sequential({ layers: [dense(5, { inputShape: [3], activation: 'tanh' }), ...middle, dense(2)] });
}

const createData = (rows) =>
  [3, 2].map((columns) => tf.randomNormal([rows, columns], 0, 1, 'float32', columns));
const costOf =
  (model, [x, y]) =>
  () =>
    model.apply(x).sub(y).square().mean();
const rowsOf = (data, rows) => data.map((tensor) => tf.gather(tensor, rows));

function assertClose(model, alone) {
  const [actual, expected] = [model, alone].map((each) =>
    each.getWeights().flatMap((weight) => [...weight.dataSync()]),
  );
  const error = Math.max(...actual.map((value, index) => Math.abs(value - expected[index])));
  assert.ok(error < 2e-5, `off by ${error}`);
}

/** Each returns the model that all ranks trained. */
const CASES = {
  /** Rank 0 alone has a sample for each epoch's last step. */
  async 'fit on uneven data'() {
    const [model, alone, data] = [createModel(rank), createModel(0), createData(8 * size + 1)];
    model.compile({ loss, optimizer: await distribute(comm, model, tf.train.adam(0.01)) });
    alone.compile({ loss, optimizer: tf.train.adam(0.01) });
    const own = data.map((tensor) => shard(comm, tensor));
    const { history } = await model.fit(...own, { ...quiet, epochs: 3, batchSize: 4 });
    const expected = await alone.fit(...data, { ...quiet, epochs: 3, batchSize: 4 * size });
    assertClose(model, alone);
    assert.ok(Math.abs(history.loss[2] - expected.history.loss[2]) < 1e-5);
    return model;
  },

  async 'fitDataset, with a last batch that is short on some ranks'() {
    const [model, alone] = [createModel(rank), createModel(0)];
    const [xs, ys] = createData(6 * size - 1).map((tensor) => tf.data.array(tensor.arraySync()));
    const data = tf.data.zip({ xs, ys });
    model.compile({ loss, optimizer: await distribute(comm, model, tf.train.momentum(0.1, 0.9)) });
    alone.compile({ loss, optimizer: tf.train.momentum(0.1, 0.9) });
    await model.fitDataset(shard(comm, data).batch(3), { epochs: 2, verbose: 0 });
    await alone.fitDataset(data.batch(3 * size), { epochs: 2, verbose: 0 });
    assertClose(model, alone);
    return model;
  },

  /** Rank 0 takes steps after the others' last, and the validation data is shared out in other proportions. */
  async 'validation on uneven data'() {
    const [model, alone, data] = [createModel(rank), createModel(0), createData(4 * size + 1)];
    const validation = createData(size + 1).map((tensor) => tensor.add(1));
    model.compile({ loss, optimizer: await distribute(comm, model, tf.train.sgd(0.1)) });
    const batchesOf = (tensors) => {
      const [xs, ys] = tensors.map((tensor) => tf.data.array(tensor.arraySync()));
      return shard(comm, tf.data.zip({ xs, ys })).batch(2);
    };
    const [own, validationData] = [data, validation].map((each) => each.map((tensor) => shard(comm, tensor)));
    // A rank may evaluate the model by itself at any time.
    const callbacks = { onBatchEnd: () => void (rank === 0 && model.evaluate(...data)) };
    const options = { ...quiet, epochs: 2, batchSize: 2, callbacks };
    for (const fit of [
      () => model.fit(...own, { ...options, validationData }),
      () => model.fitDataset(batchesOf(data), { ...options, validationData }),
      () => model.fitDataset(batchesOf(data), { ...options, validationData: batchesOf(validation) }),
    ]) {
      const { history } = await fit();
      alone.setWeights(model.getWeights());
      const expected = costOf(alone, validation)().arraySync();
      assert.ok(Math.abs(history.val_loss[1] - expected) < 1e-5, `${history.val_loss[1]}, not ${expected}`);
    }
    return model;
  },

  async 'fit with fewer samples than ranks'() {
    const [model, alone, data] = [createModel(rank), createModel(0), createData(1)];
    model.compile({ loss, optimizer: await distribute(comm, model, tf.train.sgd(0.1)) });
    alone.compile({ loss, optimizer: tf.train.sgd(0.1) });
    const options = { ...quiet, epochs: 2 };
    const expected = await alone.fit(...data, { ...options, validationData: data });
    for (const trained of [data, createData(size)]) {
      const own = shard(comm, trained);
      const { history } = await model.fit(...own, { ...options, validationData: shard(comm, data) });
      if (trained === data) assertClose(model, alone);
      if (trained === data) assert.ok(Math.abs(history.loss[1] - expected.history.loss[1]) < 1e-5);
      assert.ok(Math.abs(history.val_loss[1] - costOf(model, data)().arraySync()) < 1e-5);
    }
    assert.throws(() => shard(comm, [[1, 2]]), /data must be a tensor/);
    return model;
  },

  async 'a state that is put back when other layers are frozen'() {
    const square = (seed) =>
      tf.layers.dense({ units: 5, kernelInitializer: tf.initializers.glorotNormal({ seed }) });
    const [model, fresh] = [1, 4].map((seed) => createModel(seed, square(seed), square(seed + 1)));
    const optimizer = tf.train.sgd(0.1);
    model.layers[1].trainable = false;
    fresh.layers[2].trainable = false;
    await setState(fresh, optimizer, await getState(model, optimizer));
    const valuesOf = ({ layers }) =>
      layers.map((layer) => layer.getWeights().map((weight) => weight.arraySync()));
    assert.deepEqual(valuesOf(fresh), valuesOf(model));
    return fresh;
  },

  async 'an optimizer that has stepped on variables in another order'() {
    const create = () => [1, 5].map((value) => tf.scalar(value).variable());
    const [[a, b], [c, d], unused] = [create(), create(), tf.scalar(0).variable()];
    const [optimizer, plain] = [tf.train.adam(0.1), tf.train.adam(0.1)];
    for (let step = 0; step < 3; step++) {
      if (step === 1) await distribute(comm, [unused, b, a], optimizer);
      optimizer.minimize(() => a.square().sub(b.square()));
      plain.minimize(() => c.square().sub(d.square()));
    }
    assert.ok(
      tf
        .stack([a.sub(c), b.sub(d)])
        .abs()
        .max()
        .arraySync() < 1e-4,
    );
    return [a, b];
  },

  async 'a custom loop that accumulates, after rank 0 alone has trained'() {
    // Automatic names now differ between the ranks.
    for (let extra = 0; extra < rank; extra++) createModel(0);
    const [model, alone, data] = [createModel(rank), createModel(0), createData(42)];
    const [optimizer, plain] = [tf.train.adam(0.01), tf.train.adam(0.01)];
    if (rank === 0) optimizer.minimize(costOf(model, data));
    plain.minimize(costOf(alone, data));
    await distribute(comm, model, optimizer, { batchesPerStep: 2 });
    const before = tf.memory().numTensors;
    for (const rows of new DistributedSampler(comm, 42).batches(0, 7)) {
      optimizer.batchSize = rows.length;
      tf.tidy(() => optimizer.applyGradients(tf.variableGrads(costOf(model, rowsOf(data, rows))).grads));
    }
    assert.equal(tf.memory().numTensors, before);
    for (const rows of new DistributedSampler({ rank: 0, size: 1 }, 42).batches(0, 14))
      plain.minimize(costOf(alone, rowsOf(data, rows)));
    assertClose(model, alone);
    assert.throws(() => optimizer.minimize(costOf(alone, data)), /not a trainable variable of the model/);
    return model;
  },

  async 'every optimizer, on plain variables'() {
    const variables = [];
    for (const name of ['sgd', 'rmsprop', 'adagrad', 'adadelta', 'adamax']) {
      const [weight, unused, alone] = [1 + rank, 1 + rank, 1].map((value) => tf.scalar(value).variable());
      const [optimizer, plain] = [
        await distribute(comm, [weight, unused], tf.train[name](0.1)),
        tf.train[name](0.1),
      ];
      for (let step = 0; step < 3; step++) {
        optimizer.minimize(() => weight.add(rank).square());
        plain.minimize(() => alone.add((size - 1) / 2).square());
      }
      assert.ok(Math.abs(weight.arraySync() - alone.arraySync()) < 1e-5, name);
      variables.push(weight, unused);
    }
    return variables;
  },

  async 'batch normalization, a frozen layer, and one rank that stops early'() {
    const model = createModel(rank, tf.layers.batchNormalization());
    const data = createData(8 * size).map((tensor) => shard(comm, tensor));
    const optimizer = await distribute(comm, model, tf.train.sgd(0.1));
    model.compile({ loss, optimizer });
    await model.trainOnBatch(...data);
    optimizer.batchSize = Number(rank > 0);
    if (rank === 0) optimizer.applyGradients([]);
    else await model.trainOnBatch(...data);
    model.layers[0].trainable = false;
    model.compile({ loss, optimizer });
    const frozen = model.layers[0].getWeights()[0].arraySync();
    const stop = new tf.CustomCallback({
      onEpochEnd: (epoch) => void (model.stopTraining = rank === 1 && epoch === 1),
    });
    const callbacks = [tf.callbacks.earlyStopping({ monitor: 'loss', patience: 9 }), stop];
    assert.deepEqual((await model.fit(...data, { ...quiet, epochs: 5, callbacks })).epoch, [0, 1]);
    assert.deepEqual(model.layers[0].getWeights()[0].arraySync(), frozen);
    assert.ok(model.layers[1].getWeights()[2].abs().sum().arraySync() > 0);
    return model;
  },

  async 'an empty batch while the other ranks have joined'() {
    const weight = tf.scalar(1).variable();
    const optimizer = await distribute(comm, [weight], tf.train.sgd(0.25));
    for (const batchSize of rank === 0 ? [0, 4] : []) {
      optimizer.batchSize = batchSize;
      optimizer.minimize(() => weight.square(), false, [weight]);
    }
    optimizer.join();
    assert.equal(weight.arraySync(), 0.5);
    return [weight];
  },

  async 'a state that is put back'() {
    const [model, data] = [createModel(rank), createData(4 + rank)];
    const optimizer = await distribute(comm, model, tf.train.momentum(0.1, 0.9));
    for (let round = 0; round < 2; round++) {
      const state = await getState(model, optimizer);
      const step = () => (optimizer.minimize(costOf(model, data)), checkReplicas(comm, model));
      const hash = await step();
      const tensors = tf.memory().numTensors;
      await setState(model, optimizer, state);
      await distribute(comm, model, optimizer);
      assert.equal(await step(), hash);
      assert.equal(tf.memory().numTensors, tensors);
    }
    return model;
  },
};

const hashes = {};
for (const backend of ['cpu', 'wasm']) {
  assert.ok(await tf.setBackend(backend));
  for (const [name, train] of Object.entries(CASES))
    hashes[`${backend}: ${name}`] = await checkReplicas(comm, await train());
}
report(hashes);
await comm.close();
