import assert from 'node:assert/strict';

import { resultsOf } from '../support/scenario.js';

describe('objects', () => {
  it('arrive as they were, also as subclasses and from other realms', () =>
    resultsOf({}, async (comm, { assert, load }) => {
      const { runInNewContext } = await load('node:vm');
      const collections = '[new Map([[1, 2]]), new Set([1]), new Date(1), Float32Array.of(1, 2), /a/g]';
      const cycle = new (class extends Map {})();
      cycle.set('self', cycle);
      const halves = globalThis.Float16Array?.of(1, 2, 3).subarray(1);
      const unchanged = [
        -0,
        { zero: -0 },
        'cut \ud83d',
        halves,
        Buffer.from('pool'),
        new Set(Array(9999).keys()),
      ];
      const pairs = [
        [unchanged, unchanged],
        [runInNewContext(collections), (0, eval)(collections)],
        [new (class extends Map {})([[1, 2]]), new Map([[1, 2]])],
        [new (class extends Float64Array {})([1, 2]), Float64Array.of(1, 2)],
        [new SharedArrayBuffer(2), new ArrayBuffer(2)],
        [Object(1), 1],
        [new URL('http://host/path'), 'http://host/path'],
      ];
      for (const [value, expected] of pairs) assert.deepEqual(comm.broadcastObjectSync(value), expected);

      const [first, second] = comm.broadcastObjectSync([cycle, cycle]);
      assert.ok(first === second && first.get('self') === first);
      const error = Object.assign(new RangeError('too far', { cause: 'why' }), { code: 'E_FAR' });
      error.request = { error };
      const copy = comm.broadcastObjectSync(error);
      assert.ok(copy instanceof RangeError && copy.request.error === copy);
      for (const key of ['message', 'cause', 'code', 'stack']) assert.equal(copy[key], error[key]);

      for (const value of [Promise.resolve(1), new WeakMap(), JSON.parse('{"__proto__":1}'), () => 1])
        assert.throws(() => comm.allgatherObjectSync({ value }), TypeError);
    }));
});

describe('awaited calls', () => {
  it('move under fake timers, and after them', () =>
    resultsOf({ timeoutMs: 10_000 }, async (comm, { load, sleep, stayBusy }) => {
      const { mock } = await load('node:test');
      const { performance } = globalThis;
      await sleep(5);
      mock.timers.enable();
      globalThis.performance = { now: () => 0 };
      if (comm.rank === 1) stayBusy(50);
      await comm.barrier();
      mock.timers.reset();
      globalThis.performance = performance;
      if (comm.rank === 0) stayBusy(50);
      await comm.barrier();
    }));

  it('share one listener on a signal, until the last has settled', () =>
    resultsOf({}, async (comm, { assert, failureOf, load }) => {
      const { getEventListeners } = await load('node:events');
      const controller = new AbortController();
      const { signal } = controller;
      const receive = (tag) => comm.recv(new Int32Array(1), comm.rank, { tag, signal });
      const send = (tag) => comm.send(new Int32Array(1), comm.rank, { tag });
      const tags = [...Array(100).keys()];
      const receives = tags.map(receive);
      assert.equal(getEventListeners(signal, 'abort').length, 1);
      await Promise.all([...receives, ...tags.map(send)]);
      assert.equal(getEventListeners(signal, 'abort').length, 0);

      const own = await comm.split(comm.rank);
      const [matched, unmatched] = [1, 2].map((tag) => own.recv(new Int32Array(1), 0, { tag, signal }));
      await Promise.all([matched, own.send(new Int32Array(1), 0, { tag: 1 })]);
      controller.abort('enough');
      assert.equal((await failureOf(() => unmatched)).code, 'ERR_ABORTED');
    }));
});

for (const transport of ['shm', 'tcp']) {
  describe(`messages on ${transport}`, () => {
    const settings = { transport, timeoutMs: 5000 };

    it('settle when received, while later ones still wait', () =>
      resultsOf({ settings }, async (comm) => {
        const data = new Uint8Array(64 * 1024);
        const [count, early] = [600, 200];
        if (comm.rank === 0) {
          const sends = Array.from({ length: count }, () => comm.send(data, 1));
          await sends[early - 1];
          await comm.barrier();
          await Promise.all(sends);
        } else {
          for (let i = 0; i < count; i++) {
            if (i === early) comm.barrierSync();
            comm.recvSync(data, 0);
          }
        }
      }));

    it('can all be sent round a ring before any is received', () =>
      resultsOf({ ranks: 3, settings }, (comm, { assert }) => {
        const [right, left] = [(comm.rank + 1) % 3, (comm.rank + 2) % 3];
        for (let i = 0; i < 500; i++) comm.sendSync(Int32Array.of(comm.rank, i), right);
        for (let i = 0; i < 500; i++)
          assert.deepEqual(comm.recvSync(new Int32Array(2), left), Int32Array.of(left, i));
      }));
  });
}

describe('memory', () => {
  it('from alloc keeps its contents, for peers that are reading it, when its thread is terminated', () =>
    resultsOf({ ranks: 1, settings: null }, async (_, { assert, fs, load }) => {
      const [{ Worker }, { once }] = await Promise.all([load('node:worker_threads'), load('node:events')]);
      const source = `import('ringwire').then(async ({ init }) => {
        globalThis.lent = (await init({ rank: 0, size: 1 })).alloc(Uint8Array, 4).fill(7);
        require('node:worker_threads').parentPort.on('message', () => {}).postMessage('ready');
      })`;
      const worker = new Worker(source, { eval: true });
      await once(worker, 'message');
      // A peer holds the same file.
      const paths = fs.readdirSync('/proc/self/fd').map((fd) => `/proc/self/fd/${fd}`);
      const heap = paths.find(
        (path) => fs.existsSync(path) && fs.readlinkSync(path).includes('memfd:ringwire'),
      );
      const held = fs.openSync(heap);
      await worker.terminate();
      assert.deepEqual([...fs.readFileSync(held)], [7, 7, 7, 7]);
    }));

  it('from alloc is refused past the longest buffer of this Node', () =>
    resultsOf({ ranks: 1 }, async (comm, { assert, load }) => {
      const { constants } = await load('node:buffer');
      assert.throws(() => comm.alloc(Float32Array, Math.ceil(constants.MAX_LENGTH / 4) + 1), RangeError);
    }));

  it('of early messages and of collectives goes with close()', async () => {
    const env = { NODE_OPTIONS: '--expose-gc' };
    const kept = await resultsOf({ env }, async (comm, { sleep }) => {
      const data = new Uint8Array(4 * 2 ** 20);
      const used = async () => {
        for (let i = 0; i < 3; i++) await sleep(10).then(() => globalThis.gc());
        return process.memoryUsage().arrayBuffers;
      };
      const before = await used();
      comm.sendSync(data, comm.rank);
      comm.allreduceSync(new Uint16Array(data.buffer), { dtype: 'float16' });
      await comm.close();
      return { bytes: (await used()) - before, stillInUse: [comm.rank, data.length] };
    });
    for (const { bytes } of kept) assert.ok(bytes < 2 ** 17, `${bytes} bytes are kept`);
  });
});

for (const transport of ['shm', 'tcp']) {
  describe(`short messages over ${transport}`, () => {
    it('hold their sender back when the receiver takes them off the link but does not receive them', () =>
      resultsOf({ settings: { transport } }, async (comm, { assert, sleep }) => {
        const [message, total] = [new Int32Array(8192), 2000];
        if (comm.rank === 0) {
          for (let i = 0; i < total; i++) await comm.send(message.fill(i), 1);
          await comm.send(new Int8Array(0), 1, { tag: 1 });
          return;
        }
        const standing = comm.recv(new Int8Array(0), 0, { tag: 1 });
        while (comm.stats().bytesReceived < 15 * 2 ** 20) await sleep(10);
        await sleep(200);
        assert.ok(comm.stats().bytesReceived <= 16 * 2 ** 20, `${comm.stats().bytesReceived} bytes are held`);
        for (let i = 0; i < total; i++) assert.equal((await comm.recv(message, 0))[0], i);
        await standing;
      }));

    it('never run out of credit between ranks that both send before they receive', () =>
      resultsOf({ settings: { transport, timeoutMs: 20_000 } }, (comm, { assert }) => {
        const message = new Int32Array(8192);
        for (let i = 0; i < 2000; i++) {
          comm.sendSync(message.fill(i), 1 - comm.rank);
          assert.equal(comm.recvSync(message.fill(-1), 1 - comm.rank)[0], i);
        }
      }));
  });
}
