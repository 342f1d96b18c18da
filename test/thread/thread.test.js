import assert from 'node:assert/strict';

import { boundaryRounds, conform, randomRounds } from '../conformance/suite.js';
import { resultsOf, runScenario } from '../support/scenario.js';

const settings = { progress: 'thread' };

describe('progress on a thread', () => {
  for (const [transport, ranks] of [
    ['shm', 1],
    ['shm', 3],
    ['tcp', 2],
  ]) {
    it(`agrees with the reference on ${ranks} ranks over ${transport}`, () => {
      const rounds = [boundaryRounds[1], ...randomRounds(ranks, 12)];
      return conform(
        transport,
        ranks,
        rounds.map((round) => ({ ...round, settings: { ...round.settings, ...settings } })),
      );
    });
  }

  it('completes a started 32 MiB allreduce on the other ranks while the main thread is blocked', () =>
    resultsOf({ ranks: 3, settings }, async (comm, { assert, fs, load, stayBusy }) => {
      const { tmpdir } = await load('node:os');
      const folder = comm.broadcastObjectSync(comm.rank || fs.mkdtempSync(`${tmpdir()}/ringwire-`));
      const length = 2 ** 23;
      const shared = new Float32Array(new SharedArrayBuffer(4 * length));
      for (const [round, data] of [
        comm.alloc(Float32Array, length),
        shared,
        new Float32Array(length),
      ].entries()) {
        const call = comm.allreduce(data.fill(comm.rank + 1));
        // Rank 0 neither turns its event loop nor calls the library until the others have their results.
        if (comm.rank === 0) while (fs.readdirSync(folder).length < 2 * (round + 1)) stayBusy(10);
        assert.ok((await call).every((value) => value === 6));
        if (comm.rank > 0) fs.writeFileSync(`${folder}/${round}-${comm.rank}`, '');
      }
      if (comm.rank === 0) fs.rmSync(folder, { recursive: true });
    }));

  it('works in place on alloc and SharedArrayBuffer memory, and on a copy of any other', () =>
    resultsOf({ settings }, async (comm, { assert, stayBusy }) => {
      const arrays = [
        new Int32Array(4),
        comm.alloc(Int32Array, 4),
        new Int32Array(new SharedArrayBuffer(16)),
      ];
      const calls = arrays.map((array) => comm.allreduce(array.fill(1)));
      while (Atomics.load(arrays[2], 3) !== 2) stayBusy(5);
      assert.deepEqual(
        arrays.map((array) => array[3]),
        [1, 2, 2],
      );
      await Promise.all(calls);
      assert.equal(arrays[0][3], 2);
    }));

  it('gives queued calls on overlapping arrays the results that they have inline', async () => {
    async function play(comm, { load }) {
      const { createHash } = await load('node:crypto');
      let state = 1;
      const below = (bound) => (state = (state * 48271) % 2147483647) % bound;
      const hash = createHash('sha256');
      for (let round = 0; round < 60; round++) {
        const length = round % 2 ? 40 : 40_000;
        const data = round % 5 ? new Int32Array(length) : comm.alloc(Int32Array, length);
        data.forEach((_, i) => (data[i] = i * (comm.rank + 1)));
        const calls = [];
        for (let index = 0; index < 8; index++) {
          const [count, root] = [below(length / 2), below(2)];
          const [low, high] = [0, length / 2].map((half) =>
            data.subarray(half + below(length / 2 - count)).subarray(0, count),
          );
          const [name, array, options] = [
            ['allreduce', data],
            ['allreduce', data.subarray(below(length))],
            ['allreduce', high, { out: low }],
            ['reduce', low, { out: high, root }],
            ['broadcast', high, { root }],
            ['scan', low, { exclusive: true }],
            ['allgather', high],
          ][below(7)];
          calls.push(comm[below(4) ? name : `${name}Sync`](array, options));
        }
        for (const result of await Promise.all(calls)) hash.update(result);
        hash.update(data);
      }
      return hash.digest('hex');
    }
    assert.deepEqual(await resultsOf({ settings }, play), await resultsOf({}, play));
  });

  it('fails on every rank for a detached buffer, an abort, a timeout and a mismatch', async () => {
    const errors = await resultsOf({ settings }, async (world, { failureOf }) => {
      const faults = [
        async (comm) => {
          const data = new Uint8Array(4e6);
          const call = comm.allreduce(data);
          if (comm.rank === 0) structuredClone(data.buffer, { transfer: [data.buffer] });
          await call;
          await comm.barrier();
        },
        (comm) => (comm.rank === 1 && comm.abort('bad batch'), comm.barrierSync()),
        (comm) => (comm.rank ? comm.recv(new Int8Array(1), 1) : comm.barrierSync({ timeoutMs: 200 })),
        (comm) => comm.allreduce(new Int8Array(1 + comm.rank)),
      ];
      const errors = [];
      for (const fault of faults) {
        const comm = await world.split(0);
        errors.push(await failureOf(() => fault(comm)));
        await failureOf(() => comm.alloc(Int8Array, 1));
        await comm.close();
        comm.stats();
      }
      return errors.map(({ code, ranks }) => [code, ranks]);
    });
    const expected = [
      ['ERR_ABORTED', [0]],
      ['ERR_ABORTED', [1]],
      ['ERR_TIMEOUT', [1]],
      ['ERR_MISMATCH', [0, 1]],
    ];
    assert.deepEqual(errors, [expected, expected]);
  });

  for (const [how, input] of [
    ['is killed', "process.kill(process.pid, 'SIGKILL')"],
    ['exits', 'process.exit(3)'],
  ]) {
    it(`names a rank that ${how} in the middle of a call`, async () => {
      const { reports } = await runScenario({ ranks: 3, settings, input }, (comm, { failureOf, input }) => {
        const data = comm.allreduceSync(new Float32Array(4e6));
        if (comm.rank === 1) return Promise.all([comm.allreduce(data), new Function(input)()]);
        return failureOf(async () => {
          for (;;) await (comm.rank ? comm.allreduce(data) : comm.allreduceSync(data));
        });
      });
      for (const { code, ranks, recentCalls } of [reports[0], reports[2]]) {
        assert.deepEqual([code, ranks], ['ERR_PEER_LOST', [1]]);
        assert.match(recentCalls[1], /allreduce\(4000000 float32/);
      }
    });
  }

  for (const call of ['barrierSync', 'barrier']) {
    it(`ends a rank whose progress thread dies in ${call}(), and names it to the others`, async () => {
      async function play(_, { failureOf, init, input }) {
        const workers = [];
        process.on('worker', (worker) => workers.push(worker));
        const comm = await init({ progress: 'thread' });
        await comm.barrier();
        if (comm.rank === 0) return failureOf(() => comm.recvObject(1));
        // Node stops a thread that is out of memory in the same way.
        void workers.at(-1).terminate();
        await comm[input]();
      }
      const { reports, stderr } = await runScenario({ settings: null, input: call, timeoutMs: 15_000 }, play);
      assert.deepEqual([reports[0].code, reports[0].ranks], ['ERR_PEER_LOST', [1]]);
      assert.match(stderr, /progress thread has ended/);
    });
  }

  it('keeps the process alive for a pending call, and no longer', async () => {
    const results = await resultsOf({ settings }, async (comm, { report, sleep }) => {
      if (comm.rank === 0) await sleep(300);
      void comm.allreduce(Int8Array.of(2)).then(([sum]) => report(sum));
    });
    assert.deepEqual(results, [4, 4]);
  });

  it('is fixed by the first init(), and starts a thread only when asked', async () => {
    async function play(comm, { failureOf, init, input }) {
      const { code } = await failureOf(() => init({ progress: input }));
      const threads = process.report.getReport().workers.length;
      return [code, (await init()).settings.progress, threads];
    }
    assert.deepEqual(await resultsOf({ ranks: 1, settings, input: 'inline' }, play), [
      ['ERR_CONFIG', 'thread', 1],
    ]);
    assert.deepEqual(await resultsOf({ ranks: 1, input: 'thread' }, play), [['ERR_CONFIG', 'inline', 0]]);
  });
});
