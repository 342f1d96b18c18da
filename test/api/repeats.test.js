// A short call that is made again reuses its request and slices. Nothing that has changed may be missed.
import assert from 'node:assert/strict';

import { resultsOf } from '../support/scenario.js';

for (const settings of [{ transport: 'shm' }, { transport: 'tcp' }, { progress: 'thread' }]) {
  describe(`a call made again, with ${JSON.stringify(settings)}`, () => {
    it('moves what the arrays hold now, whichever rank is late', () =>
      resultsOf({ ranks: 3, settings }, async (comm, { assert, stayBusy }) => {
        for (const length of [3, 300, 3000]) {
          for (const make of [(n) => new Int32Array(n), (n) => comm.alloc(Int32Array, n)]) {
            const [data, out, all] = [length, length, 3 * length].map(make);
            for (let turn = 0; turn < 12; turn++) {
              const call = (name, ...args) => comm[turn < 6 ? `${name}Sync` : name](...args);
              const own = () => data.fill(turn + comm.rank);
              const holds = (array, value) => assert.deepEqual(new Set(array), new Set([value]));
              if (turn % 4 === comm.rank) stayBusy(2);
              holds(await call('allreduce', own()), 3 * turn + 3);
              holds(await call('allreduce', own(), { op: 'max', out }), turn + 2);
              holds(await call('broadcast', own(), { root: 1 }), turn + 1);
              await call('allgather', own(), { out: all });
              assert.deepEqual([all[0], all[length], all.at(-1)], [turn, turn + 1, turn + 2]);
              if (comm.rank === 0) await call('send', own(), 1);
              if (comm.rank === 1) holds(await call('recv', own(), 0), turn);
            }
          }
        }
      }));

    it('reads its options anew', () =>
      resultsOf({ settings }, (comm, { assert }) => {
        const data = new Int32Array(2);
        const run = (options) => comm.allreduceSync(data.fill(comm.rank + 3), options)[0];
        const often = (options) => [1, 2, 3, 4].map(() => run(options)).at(-1);
        const options = { op: 'min' };
        assert.equal(often(options), 3);
        options.op = 'prod';
        assert.equal(often(options), 12);
        options.out = new Int32Array(2);
        assert.deepEqual([often(options), data[0]], [12, comm.rank + 3]);
        delete options.op;
        assert.equal(often(options), 7);
        options.opp = 'max';
        assert.throws(() => run(options), /no option opp/);
        assert.deepEqual([often(undefined), often({})], [7, 7]);
        for (const wrong of [null, 5]) assert.throws(() => run(wrong), /options must be an object/);

        const [counts, out] = [[2, 2], new Int32Array(4)];
        for (let turn = 0; turn < 4; turn++) comm.allgatherSync(data, { counts, out });
        counts.fill(1);
        assert.throws(() => comm.allgatherSync(data, { counts, out }), /as counts says/);
        assert.equal(new Set([1, 2, 3].map(() => comm.allgatherSync(data))).size, 3);
      }));

    it('inherits nothing from the call before it', () =>
      resultsOf({ settings }, async (comm, { assert }) => {
        for (const suffix of ['Sync', '']) {
          const call = (name, ...args) => comm[name + suffix](...args);
          const fresh = () => Uint16Array.of(comm.rank + 2, 0x4000);
          for (const before of [
            () => call('allreduce', fresh(), { op: 'prod', dtype: 'float16', out: fresh() }),
            () => call('scan', fresh(), { exclusive: true }),
            async () => {
              const controller = new AbortController();
              await comm.broadcast(fresh(), { signal: controller.signal });
              controller.abort();
            },
            () => call('reduce', fresh(), { root: 1 }),
            () => call('allgather', fresh().subarray(comm.rank), { counts: [2, 1] }),
            () => call('allgatherObject', comm.rank),
            () => call('sendrecv', fresh(), 1 - comm.rank, fresh(), 1 - comm.rank, { tag: 7 }),
          ]) {
            await before();
            assert.deepEqual([...(await call('scan', fresh()))], comm.rank ? [5, 0x8000] : [2, 0x4000]);
            await before();
            assert.deepEqual([...(await call('broadcast', fresh()))], [2, 0x4000]);
            await before();
            const message = await call(comm.rank ? 'recv' : 'send', fresh(), 1 - comm.rank);
            assert.equal(message[0], 2);
          }
        }
      }));

    it('sees that an array has grown, shrunk or been detached', () =>
      resultsOf({ settings }, (comm, { assert }) => {
        const [data, out] = [0, 0].map(() => new Int32Array(new ArrayBuffer(8, { maxByteLength: 16 })));
        for (const bytes of [8, 16, 4].flatMap((bytes) => Array(4).fill(bytes))) {
          data.buffer.resize(bytes);
          assert.deepEqual([...comm.allreduceSync(data.fill(1))], Array(bytes / 4).fill(2));
        }
        data.buffer.resize(8);
        for (let turn = 0; turn < 4; turn++) comm.allreduceSync(data, { out });
        out.buffer.resize(4);
        assert.throws(() => comm.allreduceSync(data, { out }), /out must have 2 elements/);
        structuredClone(data.buffer, { transfer: [data.buffer] });
        assert.throws(() => comm.allreduceSync(data), /has no memory/);
      }));

    it('keeps its place behind pending calls', () =>
      resultsOf({ settings }, async (comm, { assert, stayBusy }) => {
        const data = new Int32Array(1);
        for (let turn = 0; turn < 4; turn++) {
          data[0] = 1;
          if (comm.rank === turn % 2) stayBusy(5);
          const pending = [comm.allreduce(data), comm.allreduce(data), comm.allreduce(data)];
          assert.equal(comm.allreduceSync(data)[0], 16);
          await Promise.all(pending);
        }
      }));

    it('is still checked against the other ranks', async () => {
      const codes = await resultsOf({ settings }, async (comm, { failureOf }) => {
        const data = new Int32Array(2);
        const run = (op) => comm.allreduceSync(data, { op });
        for (let turn = 0; turn < 4; turn++) ['min', 'max'].forEach(run);
        const first = await failureOf(() => run(comm.rank === 0 ? 'min' : 'max'));
        return [first.code, (await failureOf(() => run('min'))).code];
      });
      assert.deepEqual(codes.flat(), Array(4).fill('ERR_MISMATCH'));
    });

    it('is refused after close()', () =>
      resultsOf({ settings }, async (comm, { assert }) => {
        for (let turn = 0; turn < 4; turn++) comm.barrierSync();
        const closing = comm.close();
        assert.throws(() => comm.barrierSync(), { code: 'ERR_CLOSED' });
        await closing;
      }));
  });
}
