import assert from 'node:assert/strict';

import { resultsOf } from '../support/scenario.js';

const REFERENCE = import.meta.resolve('../conformance/reference.js');

const allEqual = (values) => values.every((value) => value === values[0]);

describe('bits', () => {
  async function digestOfSum(comm, { input, load }) {
    const { createHash } = await load('node:crypto');
    const data = Float32Array.from(
      { length: 50_001 },
      (_, i) => Math.sin(i + 7 * comm.rank) * 10 ** (comm.rank - 2),
    );
    // NaNs with payloads of their own.
    new Uint32Array(data.buffer).fill(0x7fc00001 + comm.rank, 0, 40);
    for (let start = 0; start < data.length; start += input)
      comm.allreduceSync(data.subarray(start, start + input));
    return createHash('sha256').update(data).digest('hex');
  }

  it('are the same on every rank and on every rerun', async () => {
    for (const input of [1000, 50_001]) {
      const runs = [
        await resultsOf({ ranks: 5, input }, digestOfSum),
        await resultsOf({ ranks: 5, input }, digestOfSum),
      ];
      assert.ok(allEqual(runs.flat()), runs.join('\n'));
    }
  });

  it('depend on bucketing, unless reproducible is set, and then not on transport or slice size either', async () => {
    const run = async (settings, input) => (await resultsOf({ ranks: 5, settings, input }, digestOfSum))[0];
    assert.notEqual(await run({}, 1000), await run({}, 50_001));
    const digests = [
      await run({ reproducible: true }, 50_001),
      await run({ reproducible: true, sliceSize: 512 }, 777),
      await run({ reproducible: true, transport: 'tcp' }, 20_000),
    ];
    assert.ok(allEqual(digests), digests.join('\n'));
  });

  it('of a 16-bit average do not overflow on the way', async () => {
    const results = await resultsOf({ ranks: 3 }, (comm) => [
      ...comm.allreduceSync(Uint16Array.of(0x7bff, 1), { dtype: 'float16', op: 'avg' }),
      ...comm.allreduceSync(Uint16Array.of(0x7f7f, 1), { dtype: 'bfloat16', op: 'avg' }),
    ]);
    assert.deepEqual(results, Array(3).fill([0x7bff, 1, 0x7f7f, 1]));
  });

  it('of every 16-bit float are rounded as the reference rounds them', () =>
    resultsOf({ input: REFERENCE }, async (comm, { assert, input, load }) => {
      const { fold, TYPES } = await load(input);
      // An odd length leaves a tail after the last whole vector.
      const length = 65536 + 5;
      const every = Uint16Array.from({ length }, (_, bits) => bits);
      for (const dtype of ['float16', 'bfloat16']) {
        const ones = new Uint16Array(length).fill(TYPES[dtype].half.encode(1));
        for (const other of [ones, every.map((bits) => bits + 1), every.map((bits) => bits * 40503)]) {
          for (const op of ['sum', 'prod']) {
            const expected = fold(TYPES[dtype], op, [every, other], length);
            // Calls shorter than a vector take the conversions that processors without F16C use.
            for (const perCall of [length, 7]) {
              const result = [every, other][comm.rank].slice();
              for (let at = 0; at < length; at += perCall)
                comm.allreduceSync(result.subarray(at, at + perCall), { dtype, op });
              const wrong = result.findIndex((bits, at) => bits !== expected[at]);
              assert.equal(
                wrong,
                -1,
                `${dtype} ${op} of ${every[wrong]} and ${other[wrong]}, ${perCall} a call`,
              );
            }
          }
        }
      }
    }));
});

describe('objects', () => {
  it('keep their typed arrays, maps, dates and big integers', () =>
    resultsOf({ ranks: 3 }, async (comm, { assert }) => {
      const value = {
        arrays: [
          Float32Array.of(1.5),
          BigInt64Array.of(-1n),
          Uint8Array.of(1),
          new Int16Array(100_000).fill(-2),
          Buffer.from('x'),
        ],
        map: new Map([
          [1, new Set(['a'])],
          ['k', null],
        ]),
        date: new Date(1234567890123),
        numbers: [1n, -(2n ** 100n), 2 ** 53 - 1, NaN, 0.1, undefined],
      };
      assert.deepEqual(comm.broadcastObjectSync(comm.rank === 1 ? value : undefined, { root: 1 }), value);
      assert.deepEqual(await comm.allgatherObject(comm.rank ? value : undefined), [undefined, value, value]);
      const sent = comm.sendObject(value, (comm.rank + 1) % 3, { tag: 9 });
      assert.deepEqual(comm.recvObjectSync((comm.rank + 2) % 3, { tag: 9 }), value);
      await sent;
    }));
});

for (const transport of ['shm', 'tcp']) {
  const settings = { transport };
  describe(`calls over ${transport}`, () => {
    it('run in the order made, awaited or not', () =>
      resultsOf({ ranks: 3, settings }, async (comm, { assert }) => {
        const data = new Float64Array(100_000).fill(1);
        const calls = [comm.allreduce(data), comm.broadcastObject('x'), comm.allreduce(data)];
        assert.equal(comm.allreduceSync(data).at(-1), 27);
        await Promise.all(calls);
      }));

    it('go on beside an unmatched send, and match messages by tag', () =>
      resultsOf({ settings }, async (comm, { assert }) => {
        const long = new Uint8Array(8_000_000).fill(comm.rank + 1);
        const sends = [comm.send(long, 1 - comm.rank, { tag: 1 })];
        for (let i = 0; i < 100; i++) sends.push(comm.send(Int32Array.of(i), 1 - comm.rank, { tag: 2 }));
        assert.equal(comm.allreduceSync(new Int32Array(1_000_000).fill(1)).at(-1), 2);
        assert.equal(
          comm.sendrecvSync(Int8Array.of(5), 1 - comm.rank, new Int8Array(1), 1 - comm.rank, { tag: 3 })[0],
          5,
        );
        for (let i = 0; i < 100; i++)
          assert.equal(comm.recvSync(new Int32Array(1), 1 - comm.rank, { tag: 2 })[0], i);
        assert.equal(
          (await comm.recv(new Uint8Array(8_000_000), 1 - comm.rank, { tag: 1 })).at(-1),
          2 - comm.rank,
        );
        await Promise.all(sends);
        assert.equal((await comm.sendrecv(long, 1 - comm.rank, long, 1 - comm.rank)).at(-1), 2 - comm.rank);
      }));

    it('leave the event loop free, while they wait and while they follow each other', () =>
      resultsOf({ settings }, async (comm, { assert }) => {
        // Rank 1 arrives only once a timer has run on rank 0.
        if (comm.rank === 0) setTimeout(() => comm.sendSync(new Int8Array(1), 1), 50);
        else await comm.recv(new Int8Array(1), 0);
        await comm.barrier();
        let fired = 0;
        setTimeout(() => (fired = 1), 20);
        while ((await comm.allreduce(Int8Array.of(fired)))[0] < 2);
        assert.equal(fired, 1);
      }));

    it('let the event loop turn all through a long call', async () => {
      async function largestShareOfATurn(comm) {
        const data = new Float32Array(2 ** 26).fill(1);
        let [sent, most] = [0, 0];
        const look = () => {
          const { bytesSent } = comm.stats();
          [sent, most] = [bytesSent, Math.max(most, bytesSent - sent)];
          if (sent < data.byteLength) setImmediate(look);
        };
        setImmediate(look);
        await comm.allreduce(data);
        look();
        return most / data.byteLength;
      }
      // A turn is bounded in time. Only with small slices is that far less than the call on any machine.
      for (const [slices, limit] of [
        [{}, 1],
        [{ sliceSize: 1024 }, 0.2],
      ]) {
        const shares = await resultsOf({ settings: { ...settings, ...slices } }, largestShareOfATurn);
        assert.ok(Math.max(...shares) < limit, `shares of the call in one turn: ${shares}`);
      }
    });

    it('sleep while they wait', async () => {
      const [shares] = await resultsOf({ settings }, async (comm, { stayBusy }) => {
        const shares = [];
        for (const call of [() => comm.barrierSync(), () => comm.barrier()]) {
          const [before, start] = [process.cpuUsage(), performance.now()];
          if (comm.rank === 1) stayBusy(700);
          await call();
          const { user, system } = process.cpuUsage(before);
          shares.push((user + system) / 1000 / (performance.now() - start));
        }
        return shares;
      });
      assert.ok(
        shares.every((share) => share < 0.15),
        `shares of a core: ${shares}`,
      );
    });

    it('are exact past 2^31 bytes, in constant extra memory', () =>
      resultsOf({ settings, timeoutMs: 110_000 }, async (comm, { assert }) => {
        const data = new Uint32Array(2 ** 29 + 1001);
        const fill = () => {
          for (let i = 0; i < data.length; i++) data[i] = i + comm.rank;
        };
        const check = (factor) => {
          for (let i = 0; i < data.length; i++)
            if (data[i] !== factor * i + 1) assert.fail(`element ${i} is ${data[i]}`);
        };
        fill();
        const before = process.resourceUsage().maxRSS;
        comm.allreduceSync(data);
        check(2);
        fill();
        await comm.broadcast(data, { root: 1 });
        check(1);
        const extraKiB = process.resourceUsage().maxRSS - before;
        assert.ok(extraKiB < 48 * 1024, `${extraKiB} KiB more`);
      }));

    it('still deliver what a rank sent before it ended without close()', async () => {
      const results = await resultsOf({ settings }, (comm, { stayBusy }) => {
        const data = new Uint8Array(300_000).fill(7 * (1 - comm.rank));
        if (comm.rank === 1) stayBusy(500);
        comm.broadcastSync(data);
        return [
          data.at(-1),
          comm.rank === 0 ? comm.sendObjectSync('last', 1) && 'sent' : comm.recvObjectSync(0),
        ];
      });
      assert.deepEqual(results[1], [7, 'last']);
    });

    it('leave no descriptor or mapping behind a closed communicator', () =>
      resultsOf({ ranks: 3, settings }, async (comm, { assert, fs, init, sleep }) => {
        const held = async () => {
          await sleep(100);
          const mappings = fs.readFileSync('/proc/self/maps', 'utf8').match(/memfd:ringwire/g) ?? [];
          const counts = [fs.readdirSync('/proc/self/fd').length, mappings.length];
          // No rank may go on to open a link, or exit, while another counts.
          await comm.barrier();
          return counts;
        };
        const before = await held();
        for (let cycle = 0; cycle < 5; cycle++) {
          const other = await (cycle % 2 ? init(comm.settings) : comm.split(0));
          other.alltoallSync(new Float32Array(300_000));
          other.sendrecvSync(new Int8Array(1), (other.rank + 1) % 3, new Int8Array(1), (other.rank + 2) % 3);
          await other.close();
        }
        assert.deepEqual(await held(), before);
      }));
  });
}

describe('links', () => {
  it('open only to the peers that a rank uses', async () => {
    const peers = await resultsOf({ ranks: 12, settings: { algorithm: 'ring' } }, (comm) => {
      const part = comm.splitSync(0);
      part.allreduceSync(new Float32Array(1000));
      return part
        .stats()
        .links.map((link) => link.peer)
        .sort((a, b) => a - b);
    });
    assert.deepEqual(peers[5], [4, 6]);
  });
});

describe('alloc', () => {
  it('memory moves through no slot on one host, also as a view', () =>
    resultsOf({ ranks: 4 }, (comm, { assert }) => {
      const [data, out] = [0, 1].map(() => comm.alloc(Float32Array, 2 ** 20 + 3).subarray(3));
      const [share, outShare] = [data, out].map((array) => array.subarray(0, 2 ** 18));
      const before = comm.stats();
      assert.equal(comm.allreduceSync(data.fill(1)).at(-1), 4);
      assert.equal(comm.allreduceSync(data, { out }).at(-1), 16);
      assert.equal(comm.broadcastSync(data.fill(comm.rank), { root: 2 }).at(-1), 2);
      assert.equal(comm.reduceScatterSync(data, { out: outShare }).at(-1), 8);
      assert.equal(comm.allgatherSync(share.fill(comm.rank), { out }).at(-1), 3);
      assert.equal(comm.alltoallSync(data.fill(comm.rank), { out }).at(-1), 3);
      assert.ok(comm.stats().bytesSent > before.bytesSent + 4 * data.byteLength);
      assert.equal(comm.stats().bytesStaged, before.bytesStaged);
    }));

  it('memory is freed with its array, and comes back zeroed', () =>
    resultsOf({ env: { NODE_OPTIONS: '--expose-gc' } }, async (comm, { assert, fs, sleep }) => {
      const sharedKiB = () =>
        Number(/RssShmem:\s*(\d+)/.exec(fs.readFileSync('/proc/self/status', 'utf8'))[1]);
      const use = () => {
        const array = comm.alloc(Int32Array, 2 ** 24);
        assert.ok(array.every((value) => value === 0));
        comm.allreduceSync(array.fill(1));
        assert.ok(sharedKiB() >= 65536);
      };
      for (let cycle = 0; cycle < 3; cycle++) {
        use();
        globalThis.gc();
        await sleep(50);
        globalThis.gc();
        await sleep(50);
        comm.barrierSync();
        assert.ok(sharedKiB() < 8192, `${sharedKiB()} KiB are still held`);
        comm.barrierSync();
      }
    }));
});
