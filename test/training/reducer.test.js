import assert from 'node:assert/strict';

import { init } from 'ringwire';
import { GradientReducer } from 'ringwire/training';

import { resultsOf } from '../support/scenario.js';

/** Random steps in every form, against a weighted mean in float64. Returns a hash of all the results. */
async function averageAtRandom(comm, { assert, load }) {
  const { GradientReducer } = await load('ringwire/training');
  const { randomSource } = await load('../conformance/reference.js');
  const hash = (await load('node:crypto')).createHash('sha256');
  const random = randomSource(7);
  const TOLERANCE = { undefined: 1e-6, float16: 2e-3, bfloat16: 2e-2 };
  for (let round = 0; round < 18; round++) {
    const lengths = Array.from({ length: 1 + random.below(6) }, () =>
      random.below(random.pick([2, 40, 3000])),
    );
    const compression = [undefined, 'float16', 'bfloat16'][round % 3];
    const maxNorm = random.pick([undefined, 0.5, 1e6]);
    const reducer = new GradientReducer(comm, lengths, {
      bucketBytes: random.pick([100, 4096, 1e6]),
      compression,
      maxNorm,
    });
    for (let step = 0; step < 4; step++) {
      const makeBatch = () => {
        const batchSize = random.below(3) && random.below(50);
        const value = () => (batchSize ? random.below(2001) / 1000 - 1 : NaN);
        return {
          batchSize,
          gradients: lengths.map((length) => (random.below(3) ? Float32Array.from({ length }, value) : null)),
        };
      };
      const batches = Array.from({ length: comm.size }, () =>
        Array.from({ length: 1 + random.below(3) }, makeBatch),
      );
      const [{ gradients, batchSize }, ...earlier] = batches[comm.rank];
      for (const batch of earlier) reducer.accumulate(batch.gradients, { batchSize: batch.batchSize });
      let average;
      const form = (step + comm.rank) % 4;
      if (form < 2) {
        average = await reducer[form ? 'reduce' : 'reduceSync'](gradients, { batchSize });
      } else {
        await reducer[form === 2 ? 'begin' : 'beginSync']({ batchSize });
        const entries = [...gradients.entries()].filter(([, gradient]) => gradient);
        for (const entry of step % 2 ? entries : entries.reverse()) reducer.add(...entry);
        average = await reducer[form === 2 ? 'finish' : 'finishSync']();
      }

      const total = batches.flat().reduce((sum, batch) => sum + batch.batchSize, 0);
      const expected = lengths.map((length, index) => {
        const parts = batches.flat().filter((batch) => batch.batchSize > 0 && batch.gradients[index]);
        const meanAt = (_, i) =>
          parts.reduce((sum, batch) => sum + (batch.gradients[index][i] * batch.batchSize) / total, 0);
        return parts.length > 0 ? Array.from({ length }, meanAt) : undefined;
      });
      const norm = Math.hypot(...expected.flatMap((values) => values ?? []));
      const scale = norm > maxNorm ? maxNorm / norm : 1;
      assert.equal(average.batchSize, total);
      assert.ok(
        maxNorm
          ? Math.abs(average.norm - norm) <= TOLERANCE[compression] * (1 + norm)
          : average.norm === undefined,
      );
      expected.forEach((values, index) => {
        const actual = average.gradients[index];
        assert.equal(actual?.length, values?.length);
        assert.ok(
          !values?.some((value, i) => !(Math.abs(actual[i] - value * scale) <= TOLERANCE[compression])),
        );
        if (actual) hash.update(actual);
      });
    }
  }
  return hash.digest('hex');
}

describe('the gradient reducer', () => {
  for (const [ranks, settings] of [
    [1, {}],
    [2, { transport: 'tcp' }],
    [3, { progress: 'thread' }],
    [4, {}],
  ]) {
    it(`gives ${ranks} ranks the same bits of the weighted mean, with ${JSON.stringify(settings)}`, async () => {
      const hashes = await resultsOf({ ranks, settings }, averageAtRandom);
      assert.deepEqual(hashes, Array(ranks).fill(hashes[0]));
    });
  }

  it('sends each bucket as it fills, half the bytes with compression, and none while it accumulates', () =>
    resultsOf({ settings: { progress: 'thread' } }, async (comm, { assert, load, stayBusy }) => {
      const { GradientReducer } = await load('ringwire/training');
      const gradient = new Float32Array(100_000).fill(1);
      const sent = () => comm.stats().bytesSent;
      for (const [compression, bytes] of [
        [undefined, 400_000],
        ['bfloat16', 200_000],
      ]) {
        const reducer = new GradientReducer(comm, [100_000, 100_000], { bucketBytes: 400_000, compression });
        const before = sent();
        reducer.accumulate([gradient, gradient]);
        assert.equal(sent(), before);
        await reducer.begin();
        const begun = sent();
        reducer.add(1, gradient);
        while (sent() < begun + bytes) stayBusy(5);
        assert.equal(sent(), begun + bytes);
        const { gradients } = await reducer.finish();
        assert.deepEqual(
          gradients.map((values) => values.at(-1)),
          [0.5, 1],
        );
      }
    }));

  it('averages large gradients unpacked, and where they are with inPlace, whatever the other ranks give', () =>
    resultsOf({ ranks: 3 }, async (comm, { assert, load }) => {
      const { checkReplicas, GradientReducer } = await load('ringwire/training');
      const lengths = [70_000, 3, 0, 5, 150_001, 65_536];
      const [packing, plain, inPlace] = [false, false, true].map(
        (inPlace) => new GradientReducer(comm, lengths, { bucketBytes: 300_000, maxNorm: 100, inPlace }),
      );
      for (let step = 0; step < 8; step++) {
        const gradients = lengths.map((length) =>
          new Float32Array(length).map((_, i) => Math.sin(i + step * comm.rank)),
        );
        const accumulates = step & 1 && comm.rank === 1;
        if (accumulates) for (const reducer of [packing, plain, inPlace]) reducer.accumulate(gradients);
        if (step === 3 && comm.rank === 2) gradients[4] = null;
        const batchSize = step & 2 ? comm.rank : 4;
        packing.beginSync({ batchSize });
        gradients.forEach((gradient, index) => gradient && packing.add(index, gradient));
        const expected = packing.finishSync().gradients;
        const before = structuredClone(gradients);
        assert.deepEqual(
          (await plain[step & 4 ? 'reduce' : 'reduceSync'](gradients, { batchSize })).gradients,
          expected,
        );
        assert.deepEqual(gradients, before);
        const actual = (await inPlace[step & 4 ? 'reduce' : 'reduceSync'](gradients, { batchSize }))
          .gradients;
        assert.equal(actual[0] === gradients[0], batchSize > 0 && !accumulates);
        actual.forEach((values, index) =>
          assert.ok(values.every((value, i) => Math.abs(value - expected[index][i]) < 1e-6)),
        );
        await checkReplicas(comm, actual);
      }
      const shared = new Float32Array(150_001);
      assert.throws(
        () => inPlace.reduceSync(lengths.map((length) => shared.subarray(0, length))),
        /share memory/,
      );
    }));

  it('reports a failure in the middle of a step once, where the step is awaited', async () => {
    const codes = await resultsOf({}, async (comm, { failureOf, load }) => {
      const { GradientReducer } = await load('ringwire/training');
      const reducer = new GradientReducer(comm, [1000], { bucketBytes: 400 });
      const step = async () => {
        await reducer.begin();
        if (comm.rank === 1) comm.abort();
        reducer.add(0, new Float32Array(1000));
        await reducer.finish();
      };
      return (await failureOf(step)).code;
    });
    assert.deepEqual(codes, ['ERR_ABORTED', 'ERR_ABORTED']);
  });

  it('refuses bad arguments, and is then as it was', async () => {
    const comm = await init();
    const one = Float32Array.of(1, 2);
    assert.throws(() => new GradientReducer(comm, [2], { maxnorm: 1 }), /no option maxnorm/);
    assert.throws(() => new GradientReducer(comm, [2], { compression: 'int8' }), /compression must be/);
    assert.throws(() => new GradientReducer(comm, [[2, -1]]), RangeError);
    const reducer = new GradientReducer(comm, [[1, 2]]);
    reducer.accumulate([Float32Array.of(3, 4)]);
    assert.throws(() => reducer.reduceSync([]), /1 gradients, not 0/);
    assert.throws(() => reducer.reduceSync([new Float32Array(3)]), /2 elements, not 3/);
    assert.throws(() => reducer.reduceSync([new Float64Array(2)]), /must be a Float32Array/);
    assert.throws(() => reducer.reduceSync([one], 32), /such as { batchSize }/);
    await assert.rejects(reducer.reduce([one], { batchSize: NaN }), RangeError);
    assert.throws(() => reducer.add(0, one), /Call begin/);
    reducer.beginSync();
    reducer.add(0, one);
    assert.throws(() => reducer.add(0, one), /added already/);
    assert.throws(() => reducer.reduceSync([one]), /under way/);
    assert.deepEqual([...reducer.finishSync().gradients[0]], [2, 3]);
    await comm.close();
  });
});
