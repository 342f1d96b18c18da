import assert from 'node:assert/strict';

import { DistributedSampler } from 'ringwire/training';

import { assertSucceeded, ROOT, runCommand } from '../support/job.js';
import { resultsOf } from '../support/scenario.js';

describe('the training tools', () => {
  it('name the rank and tensor whose shape or values differ, until they are broadcast', () =>
    resultsOf({ ranks: 3 }, async (comm, { assert, failureOf, load }) => {
      const training = await load('ringwire/training');
      const odd = comm.rank === 0;
      const shapes = [[4], odd ? [3, 2] : [2, 3]];
      const arrays = [Int8Array.of(1), Float32Array.of(odd ? -0 : 0)];
      for (const [call, message] of [
        [
          () => training.checkShapes(comm, shapes),
          /rank 0 on \S+ has tensor 1 of shape \[3, 2\], where rank 1 .* \[2, 3\]/,
        ],
        [() => training.checkShapesSync(comm, odd ? [1] : [1, 1]), /rank 0 on \S+ has no more/],
        [() => new training.GradientReducer(comm, shapes).reduce(), /tensor 1 of shape/],
        [() => new training.GradientReducer(comm, [1], { maxNorm: odd ? 1 : 2 }).reduce(), /maxNorm 1/],
        [() => training.broadcastParameters(comm, [new Int8Array(odd ? 1 : 2)]), /tensor 0 of 1 int8/],
        [() => training.checkReplicas(comm, arrays), /tensor 1 with hash/],
      ]) {
        const error = await failureOf(call);
        assert.deepEqual([error.code, error.ranks], ['ERR_MISMATCH', [0]]);
        assert.match(error.message, message);
      }
      training.broadcastParametersSync(comm, arrays, { root: 2 });
      assert.equal(arrays[1][0], 0);
      assert.match(training.checkReplicasSync(comm, arrays), /^[0-9a-f]{16}$/);

      const state = { step: 7, slots: [{ m: Float32Array.of(1, 2), v: null }], seen: new Map([[1, 2]]) };
      assert.deepEqual(
        await training.broadcastState(comm, comm.rank === 1 ? state : undefined, { root: 1 }),
        state,
      );

      const metrics = [{ loss: 1, top: 4 }, { top: 8, loss: 5, own: 3 }, { loss: NaN }][comm.rank];
      const batchSize = [3, 1, 0][comm.rank];
      assert.deepEqual(await training.averageMetrics(comm, metrics, { batchSize }), {
        loss: 2,
        top: 5,
        own: 3,
      });
    }));

  it('take the same steps with sharded momentum as with all of it on every rank', () =>
    resultsOf({ ranks: 3 }, async (comm, { assert, load }) => {
      const { checkReplicas, GradientReducer, ShardedOptimizer } = await load('ringwire/training');
      const descend = (parameters, gradients, velocity) =>
        gradients.forEach(
          (gradient, i) => (parameters[i] -= 0.1 * (velocity[i] = 0.9 * velocity[i] + gradient)),
        );
      const assertClose = (a, b) =>
        assert.ok(a.length === b.length && a.every((value, i) => Math.abs(value - b[i]) < 1e-5));
      for (const lengths of [[5, 0, 20_000, 3], [2]]) {
        const make = (value) => lengths.map((length) => Float32Array.from({ length }, (_, i) => value(i)));
        const [parameters, plain, velocities] = [make(Math.cos), make(Math.cos), make(() => 0)];
        const reducer = new GradientReducer(comm, lengths, { maxNorm: 20 });
        const sharded = new ShardedOptimizer(comm, parameters, (...shard) => descend(...shard, velocity), {
          maxNorm: 20,
        });
        const velocity = new Float32Array(sharded.length);
        assert.ok(sharded.length <= Math.ceil(lengths.reduce((a, b) => a + b) / 3));
        for (let step = 0; step < 4; step++) {
          const gradients = make((i) => Math.sin(i * (step + 1) + comm.rank));
          for (const each of [reducer, sharded]) each.accumulate(make(Math.sin), { batchSize: step });
          const average = reducer.reduceSync(gradients, { batchSize: comm.rank });
          plain.forEach((values, index) => descend(values, average.gradients[index], velocities[index]));
          const { batchSize, norm } = await sharded[step % 2 ? 'step' : 'stepSync'](gradients, {
            batchSize: comm.rank,
          });
          assertClose([batchSize, norm], [average.batchSize, average.norm]);
        }
        assert.equal(sharded.stepSync().batchSize, 0);
        parameters.forEach((values, index) => assertClose(values, plain[index]));
        assertClose(
          await sharded.gather(velocity),
          velocities.flatMap((values) => [...values]),
        );
        await checkReplicas(comm, parameters);
      }
    }));

  it('wait for a sharded update that is async, or refuse it in a blocking step', () =>
    resultsOf({}, async (comm, { assert, load, sleep }) => {
      const { ShardedOptimizer } = await load('ringwire/training');
      const parameters = new Float32Array(2);
      const sharded = new ShardedOptimizer(comm, [parameters], async (shard, gradients) => {
        await sleep(20);
        shard[0] -= gradients[0];
      });
      await sharded.step([Float32Array.of(1, 2)]);
      assert.deepEqual([...parameters], [-1, -2]);
      assert.throws(() => sharded.stepSync([parameters]), /cannot wait for an async update/);
    }));

  it('load no framework', async () => {
    const hook = `export function resolve(name, context, next) {
      if (/tensorflow|jax-js|tinypool/.test(name)) throw new Error('loaded ' + name);
      return next(name, context); }`;
    const importing = (name) => {
      const source = `require('node:module').register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(hook)}`)});
        import('ringwire').then(({ init }) => init()).then(() => import('${name}'))`;
      return runCommand([process.execPath, '-e', source], { cwd: ROOT });
    };
    assertSucceeded(await importing('ringwire/training'));
    assert.match((await importing('ringwire/tfjs')).stderr, /loaded @tensorflow/);
  });
});

describe('the distributed sampler', () => {
  const samplers = (size, length, options) =>
    Array.from({ length: size }, (_, rank) => new DistributedSampler({ rank, size }, length, options));
  const epochOf = (all, epoch) => all.flatMap((sampler) => [...sampler.indices(epoch)]);
  const batchesOf = (all, batchSize) => {
    const shares = all.map((sampler) => sampler.batches(3, batchSize));
    assert.ok(shares.every(({ length }) => length === shares[0].length));
    return shares[0].map((_, step) => shares.flatMap((share) => [...share[step]]));
  };

  it('deals out each sample once, in batches that do not depend on the number of ranks', () => {
    for (const length of [0, 1, 3, 33, 2500]) {
      for (const size of [2, 5]) {
        const all = samplers(size, length);
        assert.deepEqual(
          epochOf(all, 3).sort((a, b) => a - b),
          [...Array(length).keys()],
        );
        assert.deepEqual(batchesOf(all, 8), batchesOf(samplers(1, length), 8));
        assert.deepEqual(batchesOf(all, 8).flat(), epochOf(all, 3));
      }
    }
  });

  it('shuffles evenly, by seed and epoch', () => {
    const order = (options, epoch) => epochOf(samplers(2, 50, options), epoch).join();
    const orders = [order({}, 0), order({}, 1), order({ seed: 1 }, 0), order({ shuffle: false }, 1)];
    assert.equal(new Set(orders).size, 4);
    assert.deepEqual([orders[0], orders[3]], [order({ seed: 0 }, 0), [...Array(50).keys()].join()]);
    const counts = {};
    for (let epoch = 0; epoch < 1200; epoch++) {
      const key = epochOf(samplers(1, 3), epoch).join('');
      counts[key] = (counts[key] ?? 0) + 1;
    }
    assert.deepEqual(
      Object.values(counts).map((count) => Math.abs(count - 200) < 50),
      Array(6).fill(true),
    );
  });

  it('leaves out the remainder with dropLast', () => {
    const all = samplers(3, 20, { dropLast: true });
    assert.deepEqual(
      all.map((sampler) => sampler.indices().length),
      [6, 6, 6],
    );
    assert.deepEqual(
      batchesOf(all, 8).map(({ length }) => length),
      [8, 8],
    );
  });
});
