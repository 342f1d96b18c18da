import assert from 'node:assert/strict';

import { resultsOf, runScenario, startScenario } from '../support/scenario.js';

/** Every rank but the absent ones reported this error. */
function assertBlamed(errors, { size, absent = [], code, ranks, message }) {
  for (let rank = 0; rank < size; rank++) {
    if (absent.includes(rank)) continue;
    assert.ok(errors[rank], `rank ${rank} reported nothing`);
    assert.deepEqual(
      { code: errors[rank].code, ranks: errors[rank].ranks },
      { code, ranks },
      errors[rank].message,
    );
    assert.match(errors[rank].message, message);
  }
}

for (const transport of ['shm', 'tcp']) {
  const settings = { transport };
  describe(`over ${transport}`, () => {
    const DEATHS = {
      'is killed between calls': ["process.kill(process.pid, 'SIGKILL')", /without a goodbye/],
      'is killed in the middle of a call': [
        "comm.allreduce(data); setImmediate(() => process.kill(process.pid, 'SIGKILL'))",
        /without a goodbye/,
      ],
      throws: ["setImmediate(() => { throw new Error('on purpose'); })", /exited with status 1/],
      'exits early': ['process.exit(0)', /exited|process has ended|cannot be reached/],
      'closes early': ['comm.close().then(() => setTimeout(process.exit, 1500))', /closed the communicator/],
    };
    for (const [how, [input, cause]] of Object.entries(DEATHS)) {
      it(`a rank that ${how} is named on every survivor, in every later call`, async () => {
        const { reports } = await runScenario(
          { ranks: 6, settings, input },
          async (comm, { assert, failureOf, input, sleep }) => {
            const data = comm.allreduceSync(new Float32Array(4e6));
            if (comm.rank === 4) {
              await sleep(200);
              new Function('comm', 'data', input)(comm, data);
              await sleep(60_000);
            }
            const error = await failureOf(async () => {
              for (;;) await (comm.rank % 2 ? comm.allreduce(data) : comm.allreduceSync(data));
            });
            assert.throws(() => comm.barrierSync(), { message: error.message });
            await comm.close();
            return error;
          },
        );
        assertBlamed(reports, {
          size: 6,
          absent: [4],
          code: 'ERR_PEER_LOST',
          ranks: [4],
          message: /rank 4 on \S+ \(pid \d+\)/,
        });
        assert.match(reports[0].message, cause);
        assert.match(reports[0].recentCalls[1], /call 1, allreduce\(4000000 float32/);
      });
    }

    it('a timeout names the late rank, and not those that wait behind it', async () => {
      const errors = await resultsOf(
        { ranks: 5, settings: { ...settings, algorithm: 'ring' } },
        (comm, { failureOf, stayBusy }) => {
          comm.barrierSync();
          if (comm.rank === 2) stayBusy(2000);
          return failureOf(() => {
            // Ranks 0 and 1 get through this one, while 3 and 4 wait in it.
            comm.broadcastSync(new Int8Array(1));
            comm.allreduceSync(new Int8Array(1), { timeoutMs: 800 });
          });
        },
      );
      const message =
        /within 800 ms: rank 2 on \S+ has not arrived \(its last collective was call 1, barrier/;
      assertBlamed(errors, { size: 5, code: 'ERR_TIMEOUT', ranks: [2], message });
    });

    it('a stopped rank is not dead: its peers wait for it, or name it at their deadline', async () => {
      const errors = await resultsOf({ ranks: 3, settings }, async (comm, { assert, failureOf, sleep }) => {
        const [, pid] = comm.allgatherObjectSync(process.pid);
        const stop = () => (comm.rank === 1 ? process.kill(pid, 'SIGSTOP') : sleep(300));
        await stop();
        if (comm.rank === 0) setTimeout(() => process.kill(pid, 'SIGCONT'), 700);
        assert.equal((await comm.allreduce(Int8Array.of(1)))[0], 3);
        await stop();
        const error = await failureOf(() => comm.barrier({ timeoutMs: 300 }));
        if (comm.rank === 0) process.kill(pid, 'SIGCONT');
        return comm.rank === 1 ? 0 : error;
      });
      assertBlamed(errors, {
        size: 3,
        absent: [1],
        code: 'ERR_TIMEOUT',
        ranks: [1],
        message: /rank 1 on \S+ does not answer/,
      });
    });

    it('abort() and a signal release every rank', async () => {
      const errors = await resultsOf({ ranks: 3, settings }, async (world, { failureOf, sleep }) => {
        const [first, second] = [await world.split(0), await world.split(0)];
        if (world.rank === 1) await sleep(100).then(() => first.abort(new Error('bad batch')));
        const aborted = await failureOf(() => first.barrierSync());
        const signal = world.rank === 2 ? AbortSignal.timeout(100) : undefined;
        const signalled = await failureOf(() =>
          second.recv(new Int8Array(1), (world.rank + 1) % 3, { signal }),
        );
        await world.barrier();
        return [aborted, signalled];
      });
      assertBlamed(
        errors.map(([error]) => error),
        { size: 3, code: 'ERR_ABORTED', ranks: [1], message: /by rank 1 on \S+: bad batch/ },
      );
      assertBlamed(
        errors.map(([, error]) => error),
        { size: 3, code: 'ERR_ABORTED', ranks: [2], message: /timeout/ },
      );
    });

    it('a buffer that is detached or shrunk during a call rejects it', async () => {
      const errors = await resultsOf({ settings }, async (world, { failureOf }) => {
        const errors = [];
        for (const call of ['allreduce', 'send', 'recv', 'shrink']) {
          const comm = await world.split(0);
          const buffer =
            call === 'shrink' ? new ArrayBuffer(4e7, { maxByteLength: 4e7 }) : new ArrayBuffer(4e7);
          const start = (name) =>
            ['send', 'recv'].includes(name)
              ? comm[name](new Uint8Array(buffer), 1 - comm.rank)
              : comm.allreduce(new Uint8Array(buffer));
          const pending = failureOf(async () => {
            if (comm.rank === 1) await world.barrier();
            await start(comm.rank === 0 ? call : { send: 'recv', recv: 'send' }[call]);
            await comm.barrier();
          });
          if (comm.rank === 0) {
            if (call === 'shrink') buffer.resize(8);
            else structuredClone(buffer, { transfer: [buffer] });
            await world.barrier();
          }
          errors.push(await pending);
        }
        return errors;
      });
      assertBlamed(errors.flat(), {
        size: 8,
        code: 'ERR_ABORTED',
        ranks: [0],
        message: /detached or shrunk/,
      });
    });

    it('running out of descriptors is an error on every rank, with the remedy', async () => {
      // Either end may be the first to want the link.
      for (const input of [0, 1].flatMap((short) => [0, 1].map((late) => ({ short, late })))) {
        const errors = await resultsOf({ settings, input }, async (comm, { failureOf, fs, input, sleep }) => {
          await sleep(200);
          const hoard = [];
          if (comm.rank === input.short)
            await failureOf(() => {
              for (;;) hoard.push(fs.openSync('/dev/null'));
            });
          comm.barrierSync();
          if (comm.rank === input.late) await sleep(100);
          const error = await failureOf(() =>
            comm.sendrecv(new Int8Array(1), 1 - comm.rank, new Int8Array(1), 1 - comm.rank),
          );
          hoard.forEach((fd) => fs.closeSync(fd));
          return error;
        });
        assertBlamed(errors, { size: 2, code: 'ERR_TRANSPORT', ranks: [input.short], message: /ulimit -n/ });
      }
    });

    it('a worker thread that is terminated in a call is a lost rank, and its process lives on', async () => {
      const results = await resultsOf(
        { settings: null, input: settings },
        async (_, { failureOf, fs, init, input, load, sleep }) => {
          const loop = (comm) => {
            for (const data = new Float32Array(1e6); ;) comm.allreduceSync(data);
          };
          if (process.env.PMI_RANK === '0') return failureOf(async () => loop(await init(input)));
          const { Worker } = await load('node:worker_threads');
          const source = `import('ringwire').then(({ init }) => init(${JSON.stringify(input)})).then((comm) => {
          require('node:worker_threads').parentPort.postMessage(0); (${loop})(comm); })`;
          const worker = new Worker(source, { eval: true });
          await new Promise((resolve, reject) => worker.once('message', resolve).once('error', reject));
          await sleep(100);
          await worker.terminate();
          return fs.readFileSync('/proc/self/maps', 'utf8').includes('memfd:ringwire');
        },
      );
      assertBlamed(results, { size: 1, code: 'ERR_PEER_LOST', ranks: [1], message: /Lost rank 1/ });
      assert.equal(results[1], false);
    });
  });
}

describe('a long wait', () => {
  it('prints one warning, which names the ranks that have not arrived and their last calls', async () => {
    const { status, stderr } = await startScenario(
      { ranks: 4, settings: { warnAfterMs: 700 } },
      (comm, { stayBusy }) => {
        comm.allreduceSync(new Int8Array(3));
        if (comm.rank % 2 === 0) stayBusy(2000);
        comm.barrierSync();
      },
    ).done;
    assert.equal(status, 0, stderr);
    assert.equal(stderr.trim().split('\n').length, 1, stderr);
    assert.match(
      stderr,
      /rank 1 on \S+ has waited .* in call 2, barrier\(\): rank 0 on \S+ has not arrived \(its last collective was call 1, allreduce\(3 int8.*; rank 2 on/,
    );
  });

  it('for a message follows the chain to the rank that holds it up', async () => {
    const errors = await resultsOf({ ranks: 3 }, (comm, { failureOf, stayBusy }) => {
      if (comm.rank === 2) stayBusy(1500);
      return failureOf(() =>
        comm.recvSync(new Int8Array(1), (comm.rank + 1) % 3, { timeoutMs: comm.rank ? 60_000 : 600 }),
      );
    });
    assertBlamed(errors, {
      size: 3,
      code: 'ERR_TIMEOUT',
      ranks: [2],
      message: /recv\(1 int8, peer 1, tag 0\).*rank 2/,
    });
  });
});

describe('a timeout beside a rank that gets no processor time', () => {
  it('names the late rank alone, though the other does not answer', async () => {
    const errors = await resultsOf({ ranks: 3 }, async (comm, { failureOf, stayBusy }) => {
      const pids = comm.allgatherObjectSync(process.pid);
      if (comm.rank === 2) stayBusy(2500);
      const failure = failureOf(() => comm.barrier({ timeoutMs: comm.rank ? 60_000 : 600 }));
      if (comm.rank === 1) process.kill(process.pid, 'SIGSTOP');
      if (comm.rank === 0) await failure.finally(() => process.kill(pids[1], 'SIGCONT'));
      // The late rank's barrier may still find what the others had sent.
      return comm.rank === 0 ? failure : failure.catch(() => 0);
    });
    const message = /rank 2 on \S+ has not arrived .*; no answer came in time from rank 1\./;
    assertBlamed(errors, { size: 1, code: 'ERR_TIMEOUT', ranks: [2], message });
  });

  it('names the late rank alone, though the other has stopped reporting that it waits for it', async () => {
    const errors = await resultsOf({ ranks: 3 }, async (comm, { failureOf, sleep, stayBusy }) => {
      // Opens every link.
      await comm.alltoall(new Int8Array(3));
      if (comm.rank === 1) stayBusy(3000);
      return failureOf(async () => {
        // Rank 0 gets through this one, while rank 2 waits in it for rank 1.
        const gathered = comm.gather(new Int8Array(1), { root: 2 });
        if (comm.rank === 2) await sleep(500).then(() => stayBusy(2500));
        await gathered;
        await comm.barrier({ timeoutMs: 1200 });
      });
    });
    assertBlamed(errors, {
      size: 3,
      code: 'ERR_TIMEOUT',
      ranks: [1],
      message: /rank 1 on \S+ has not arrived/,
    });
  });
});

describe('a death', () => {
  it('fails only the communicators that the rank was in', async () => {
    const { reports } = await runScenario({ ranks: 4 }, async (world, { failureOf }) => {
      const half = await world.split(world.rank >> 1);
      await world.barrier();
      if (world.rank === 3) setTimeout(() => process.kill(process.pid, 'SIGKILL'), 200);
      await failureOf(() => world.recv(new Int8Array(1), world.rank));
      return half.allreduce(Int8Array.of(1)).then(
        ([sum]) => sum,
        ({ code, ranks }) => [code, ranks],
      );
    });
    assert.deepEqual(reports.slice(0, 3), [2, 2, ['ERR_PEER_LOST', [1]]]);
  });
});
