import assert from 'node:assert/strict';

import { resultsOf, runScenario } from '../support/scenario.js';

describe('a rank that dies', () => {
  const MOMENTS = {
    'before it calls init()': 'open',
    'after its card is published': 'get',
    'once it has left the launcher': 'finalize',
  };
  for (const [when, input] of Object.entries(MOMENTS)) {
    it(`${when} is named by every other rank's init()`, async () => {
      const { reports } = await runScenario(
        { ranks: 3, settings: null, input },
        async (_, { failureOf, input, load }) => {
          if (process.env.PMI_RANK === '1') {
            const die = () => process.kill(process.pid, 'SIGKILL');
            if (input === 'open') die();
            const { prototype } = (await load('../../dist/lib/bootstrap/pmi2-store.js')).Pmi2Store;
            const original = prototype[input];
            prototype[input] = function (...params) {
              return original.apply(this, params).then(die);
            };
          }
          // The bundle has a store of its own.
          return failureOf((await load('../../dist/lib/index.js')).init);
        },
      );
      for (const { code, ranks, message } of [reports[0], reports[2]])
        assert.deepEqual(
          [code, ranks],
          [input === 'finalize' ? 'ERR_PEER_LOST' : 'ERR_BOOTSTRAP', [1]],
          message,
        );
    });
  }

  for (const transport of ['shm', 'tcp']) {
    it(`in close() over ${transport} is named, and holds up no other rank's close()`, async () => {
      const { reports } = await runScenario(
        { ranks: 3, settings: { transport } },
        async (comm, { failureOf, sleep }) => {
          await comm.barrier();
          // No rank receives these, so each close() would wait for its send.
          const sending = failureOf(() => comm.send(new Int8Array(3e7), (comm.rank + 1) % 3));
          if (comm.rank === 1) void sleep(300).then(() => process.kill(process.pid, 'SIGKILL'));
          await comm.close();
          return sending;
        },
      );
      for (const { code, ranks, message } of [reports[0], reports[2]])
        assert.deepEqual([code, ranks], ['ERR_PEER_LOST', [1]], message);
    });
  }
});

describe('running out of memory (ulimit -v)', () => {
  for (const transport of ['shm', 'tcp']) {
    it(`over ${transport} is an error on every rank, after which they can go on`, async () => {
      const results = await resultsOf(
        { settings: { transport, sliceSize: '16M' } },
        async (world, { failureOf, fs, load }) => {
          const { execFileSync } = await load('node:child_process');
          const limit = (bytes) => execFileSync('prlimit', [`--pid=${process.pid}`, `--as=${bytes}:`]);
          const used = Number(/VmSize:\s*(\d+)/.exec(fs.readFileSync('/proc/self/status', 'utf8'))[1]) * 1024;
          let local;
          if (world.rank === 1) {
            // Room for Node to go on, but not for a link's slots.
            limit(used + 48 * 2 ** 20);
            local = await failureOf(() => world.alloc(Uint8Array, 2 ** 28));
          }
          await world.barrier();
          const error = await failureOf(() =>
            world.sendrecv(new Int8Array(1), 1 - world.rank, new Int8Array(1), 1 - world.rank),
          );
          limit('unlimited');
          return { local, error, size: (await (await world.shrink()).allreduce(Int8Array.of(1)))[0] };
        },
      );
      assert.match(results[1].local.message, /memory/i);
      for (const { error, size } of results) {
        assert.deepEqual([error.code, error.ranks, size], ['ERR_TRANSPORT', [1], 2], error.message);
        assert.match(error.message, /ulimit -v/);
      }
    });
  }
});
