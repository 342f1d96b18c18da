import assert from 'node:assert/strict';

import { reportsOf } from '../support/job.js';
import { resultsOf } from '../support/scenario.js';

async function trainWithJax(comm, { assert, failureOf, load }) {
  const { grad, numpy: np, random, tree } = await load('@jax-js/jax');
  const parallel = await load('ringwire/jax');
  const create = (seed) => ({ layers: [random.normal(random.key(seed), [3, 2])], bias: np.array(seed) });
  const gradientsOf = (parameters, rows) => {
    const x = np.array([...rows].map((row) => [1, 2, 3].map((column) => Math.sin(row * column))));
    return grad(({ layers, bias }) => np.square(np.tanh(np.matmul(x, layers[0])).add(bias)).mean())(
      tree.ref(parameters),
    );
  };
  const descend = (parameters, gradients) =>
    tree.map((value, slope) => value.sub(slope.mul(0.3)), parameters, gradients);

  let [parameters, alone] = [await parallel.broadcastParameters(comm, create(comm.rank)), create(0)];
  for (const [step, rows] of new parallel.DistributedSampler(comm, 29).batches(0, 7).entries()) {
    const average = step % 2 ? parallel.averageGradients : parallel.averageGradientsSync;
    // The last batch has one sample.
    const own =
      rows.length > 0 ? gradientsOf(parameters, rows) : tree.map(np.zerosLike, tree.ref(parameters));
    parameters = descend(parameters, await average(comm, own, { batchSize: rows.length }));
    assert.equal(own.bias.refCount, 0);
  }
  for (const rows of new parallel.DistributedSampler({ rank: 0, size: 1 }, 29).batches(0, 7))
    alone = descend(alone, gradientsOf(alone, rows));
  const [actual, expected] = [parameters, alone].map((each) =>
    tree.leaves(tree.ref(each)).flatMap((leaf) => [...leaf.dataSync()]),
  );
  assert.ok(actual.length === 7 && actual.every((value, index) => Math.abs(value - expected[index]) < 1e-5));

  assert.deepEqual((await parallel.broadcastParameters(comm, [np.zeros([0, 2])]))[0].shape, [0, 2]);

  const [a, b] = [np.ones([2]), np.zeros([2])];
  const swapped = await failureOf(() =>
    parallel.averageGradients(comm, comm.rank === 1 ? { b, a } : { a, b }),
  );
  assert.deepEqual([swapped.code, swapped.ranks], ['ERR_MISMATCH', [1]]);
  return parallel.checkReplicas(comm, parameters);
}

for (const ranks of [2, 4]) {
  describe(`on ${ranks} ranks, weights have the same bits, and match one process on the combined batch`, () => {
    it('with tfjs', async () => {
      const hashes = await reportsOf(new URL('tfjs-rank.js', import.meta.url), { ranks });
      assert.equal(Object.keys(hashes[0]).length, 22);
      assert.deepEqual(hashes, Array(ranks).fill(hashes[0]));
    });

    it('with jax-js', async () => {
      const hashes = await resultsOf({ ranks }, trainWithJax);
      assert.deepEqual(hashes, Array(ranks).fill(hashes[0]));
    });
  });
}
