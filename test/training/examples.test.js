import assert from 'node:assert/strict';

import { assertSucceeded, ROOT, runJob, startJob } from '../support/job.js';

const pathOf = (name) => `${ROOT}dist/examples/mnist/${name}.js`;

function assertLearnt({ stdout, stderr }, ranks) {
  const output = stdout + stderr;
  assert.ok(Number(/accuracy ([\d.]+)% on 2004 held-out/.exec(stdout)?.[1]) >= 93, output);
  const hashes = [...stdout.matchAll(/rank \d+ weights (\w+)/g)].map(([, hash]) => hash);
  assert.deepEqual(hashes, Array(ranks).fill(hashes[0]), output);
}

describe('the MNIST examples reach 93% on held-out digits, with the same weights on every rank', () => {
  for (const name of ['tfjs', 'jax']) {
    it(`on ${name}`, async () => {
      const result = assertSucceeded(await runJob(pathOf(name)));
      assert.match(result.stdout, /epoch 2\/\d: loss 0\.\d+/);
      assertLearnt(result, 2);
    });
  }

  it('when rank 0 is killed on the way', async () => {
    const job = startJob(pathOf('elastic'), { ranks: 3, flags: ['--on-failure', 'continue'] });
    const { stdout } = await job.until((output) => output.stdout.includes('epoch 1/'));
    process.kill(Number(/rank 0 of 3 \(pid (\d+)\)/.exec(stdout)[1]), 'SIGKILL');
    const result = await job.done;
    assert.match(result.stdout, /rank 0 of 2 \(pid \d+\) at step [1-9]\d*: elastic-training/);
    assertLearnt(result, 2);
  });
});
