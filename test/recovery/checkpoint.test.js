import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';

import { loadCheckpoint, saveCheckpoint } from 'ringwire/recovery';

import { restore, takeSnapshot } from '../../dist/lib/recovery/snapshot.js';
import { pathOf, ROOT, startCommand } from '../support/job.js';
import { createRandom } from '../algorithms/simulator/values.js';
import { useFolder } from './elastic.js';

const VERSION_1 = pathOf(new URL('version-1.ckpt', import.meta.url));
const STATE = {
  weights: Float32Array.of(0.5, -0, NaN),
  layers: [{ counts: BigInt64Array.of(-1n), bytes: Buffer.from('hi'), none: new Uint16Array(0) }],
  plain: { rate: -0, name: 'größe', seen: new Set([1n]), missing: undefined },
};

describe('checkpoints', () => {
  const folder = useFolder();

  it('of version 1 can be read', async () => {
    assert.deepEqual(await loadCheckpoint(VERSION_1), { state: STATE, step: 7 });
  });

  it('hold the state as it was at the call, also of a view that spans pieces', async () => {
    const path = `${folder.path}/new/state`;
    assert.equal(await loadCheckpoint(path), undefined);
    const large = new Uint32Array(2 ** 24 + 9).subarray(3);
    [large[0], large[2 ** 24 - 1], large[2 ** 24]] = [1, 2, 3];
    const saving = saveCheckpoint(path, { ...STATE, large }, 3);
    const expected = large.slice();
    large.fill(9);
    await saving;
    assert.deepEqual(await loadCheckpoint(path), { state: { ...STATE, large: expected }, step: 3 });
  });

  it('are refused by name with any byte changed, cut off or added', async () => {
    const [whole, path, below] = [readFileSync(VERSION_1), `${folder.path}/damaged`, createRandom(1)];
    const changed = (at) => whole.map((byte, index) => (index === at ? byte ^ (1 + below(255)) : byte));
    const variants = [...whole.keys()].flatMap((at) => [changed(at), whole.subarray(0, at)]);
    for (const variant of [...variants, Buffer.concat([whole, Buffer.of(0)])]) {
      writeFileSync(path, variant);
      const message =
        /checkpoint \S+\/damaged: it (is damaged|is not a ringwire checkpoint|has format version)/;
      await assert.rejects(loadCheckpoint(path), { code: 'ERR_CHECKPOINT', path, message });
    }
  });

  it('stay whole when the writer is killed, and the next one clears up', async () => {
    const path = `${folder.path}/state`;
    const script = `const { saveCheckpoint } = await import('ringwire/recovery');
      for (let step = 0; ; step++) await saveCheckpoint(process.argv[1], { data: new Int32Array(4e6).fill(step) }, step);`;
    const { child, done } = startCommand([process.execPath, '--input-type=module', '-e', script, path], {
      cwd: ROOT,
    });
    const isWriting = () => existsSync(path) && readdirSync(folder.path).length === 2;
    do {
      child.kill('SIGCONT');
      await sleep(7);
      child.kill('SIGSTOP');
      await sleep(20);
    } while (!isWriting() && child.exitCode === null);
    child.kill('SIGKILL');
    assert.equal((await done).status, 137);
    const { state, step } = await loadCheckpoint(path);
    assert.deepEqual(state.data, new Int32Array(4e6).fill(step));
    await saveCheckpoint(path, STATE);
    assert.deepEqual(readdirSync(folder.path), ['state']);
  });

  it('are cleared up after by a writer with the same pid, as in a restarted container', async () => {
    writeFileSync(`${folder.path}/.state.${hostname()}-${process.pid}-0badf00d.draft`, 'cut short');
    await saveCheckpoint(`${folder.path}/state`, STATE);
    assert.deepEqual(readdirSync(folder.path), ['state']);
  });

  it('end with the last one saved when saves overlap', async () => {
    const path = `${folder.path}/state`;
    await Promise.all([saveCheckpoint(path, { data: new Uint8Array(3e7) }, 1), saveCheckpoint(path, {}, 2)]);
    assert.equal((await loadCheckpoint(path)).step, 2);
  });

  it('refuse what would come back without its class, wherever it is', async () => {
    class Layer {}
    class Registry extends Map {}
    for (const value of [
      new Layer(),
      new Map([['a', { b: new Layer() }]]),
      new Set([new Layer()]),
      new Registry(),
    ])
      await assert.rejects(
        saveCheckpoint(`${folder.path}/state`, { value }),
        /state\.value (is|holds) a (Layer|Registry)/,
      );
  });
});

describe('a rollback', () => {
  it('restores objects and arrays in place, and undoes changes of shape', () => {
    const weights = Float32Array.of(1, 2);
    const state = {
      weights,
      tied: weights,
      other: Float32Array.of(3, 4),
      nested: { list: [1] },
      grows: Int8Array.of(5),
    };
    const [{ nested }, expected, snapshot] = [state, structuredClone(state), takeSnapshot(state)];
    weights.fill(0);
    nested.list.push(2);
    Object.assign(state, { other: weights, grows: new Int8Array(3), added: 1 });
    restore(state, snapshot);
    assert.deepEqual(state, expected);
    assert.ok(state.weights === weights && state.tied === weights && state.nested === nested);
  });

  it('can be repeated for arrays in a Map', () => {
    const create = () => ({
      slots: new Map([['a', Uint8Array.of(1)]]),
      view: new DataView(new ArrayBuffer(1)),
    });
    const [state, snapshot] = [create(), takeSnapshot(create())];
    for (let round = 0; round < 2; round++) {
      state.slots.get('a')[0]++;
      state.view.setInt8(0, 1);
      restore(state, snapshot);
      assert.deepEqual(state, create());
    }
  });

  it('keeps an object that is held in two places as one', () => {
    const layer = { steps: 1, weights: Float32Array.of(1) };
    const state = { layers: [layer], head: layer };
    const snapshot = takeSnapshot(state);
    for (const target of [state, {}]) {
      restore(target, snapshot);
      assert.equal(target.head, target.layers[0]);
      assert.deepEqual(target.head, { steps: 1, weights: Float32Array.of(1) });
    }
    assert.equal(state.head, layer);
  });
});
