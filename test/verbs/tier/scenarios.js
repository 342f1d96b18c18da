// Checks that share one job, since a process takes seconds to start under emulation. Each makes its own communicator.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';

import { plug, setLoss, unplug } from './network.js';

const SLICE = 16384;
/** A lost packet costs 17 ms, and a dead rail about 0.1 s. */
const IMPATIENT = { sliceSize: SLICE, ackTimeout: 12, algorithm: 'ring' };

const detailsOf = (comm) => comm.stats().links.find(({ channel }) => channel === 'collectives').details;
const bytesOf = (array) => Buffer.from(array.buffer, array.byteOffset, array.byteLength);
const pinnedKiB = () => Number(/VmPin:\s+(\d+)/.exec(readFileSync('/proc/self/status', 'latin1'))[1]);
const total = (comm, count) => comm.allreduceSync(Float64Array.of(count))[0];

function pattern(array, factor) {
  for (let i = 0; i < array.length; i++) array[i] = Math.imul(i + 1, factor);
  return array;
}

/** Starts an allreduce in which a slice that is lost, misplaced or added twice shows. */
async function exactAllreduce(comm, data, round = 0) {
  await comm.allreduce(pattern(data, comm.rank === 0 ? 7 + round : 1000));
  assert.ok(
    bytesOf(data).equals(bytesOf(pattern(new Int32Array(data.length), 1007 + round))),
    'the sum is wrong',
  );
}

/** Has rank 0 call `fault` when an allreduce is about a quarter through. */
async function allreduceAcross(comm, data, fault) {
  const before = comm.stats().bytesSent;
  const call = exactAllreduce(comm, data);
  if (comm.rank === 0) {
    while (comm.stats().bytesSent - before < data.byteLength / 8) await nextTurn();
    assert.ok(comm.stats().bytesSent - before < data.byteLength / 2, 'the call was too far on');
    fault();
  }
  await call;
}

async function onRank0(comm, action) {
  await comm.barrier();
  if (comm.rank === 0) action();
  await comm.barrier();
}

async function eventually(test, what) {
  for (const deadline = Date.now() + 30_000; !(await test()); await sleep(20))
    assert.ok(Date.now() < deadline, what);
}

/** Keeps slices flowing until the second rail carries them at both ends. */
async function awaitSecondRail(comm) {
  const data = new Int32Array(4 * SLICE);
  const before = detailsOf(comm).rails[1].bytesSent;
  await eventually(async () => {
    await exactAllreduce(comm, data);
    return total(comm, Number(detailsOf(comm).rails[1].bytesSent > before + SLICE)) === 2;
  }, 'the second rail is not in use');
}

/** For any adapter. */
export const SCENARIOS = {
  async 'arrays from alloc() are sent from and written into, with no copy'(open) {
    const comm = await open({ sliceSize: SLICE, algorithm: 'ring' });
    const data = comm.alloc(Int32Array, 64 * SLICE);
    await exactAllreduce(comm, data);
    assert.ok(comm.stats().bytesStaged < 1024);
    // The other half is reduced out of slots. The first announcement may be overtaken on another queue pair.
    assert.ok(detailsOf(comm).bytesLanded >= 0.45 * data.byteLength, JSON.stringify(detailsOf(comm)));

    const { bytesLanded } = detailsOf(comm);
    if (comm.rank === 0) await sleep(300);
    await comm.broadcast(comm.rank === 0 ? pattern(data, 3) : data);
    assert.deepEqual(data, pattern(new Int32Array(data.length), 3));
    assert.equal(detailsOf(comm).bytesLanded - bytesLanded, comm.rank * data.byteLength);
    await exactAllreduce(comm, comm.rank === 0 ? data : new Int32Array(data.length));
  },

  async 'a registration ends with its array, and does not pass to the next at that address'(open) {
    const comm = await open({ sliceSize: SLICE, algorithm: 'ring', rails: 1 });
    const collect = () => (globalThis.gc(), nextTurn());
    await collect();
    await sleep(200);
    const pinned = pinnedKiB();
    for (let round = 0; round < 4; round++) {
      await exactAllreduce(comm, comm.alloc(Int32Array, 2 ** 18), round);
      assert.ok(detailsOf(comm).bytesLanded > round * 2 ** 18);
      // Finalizers have not run when the next array is made in the odd rounds.
      if (round % 2) globalThis.gc();
      else await collect();
    }
    await comm.barrier();
    await eventually(async () => (await collect(), pinnedKiB() <= pinned), 'memory is still pinned');
  },

  async 'a closed communicator leaves no descriptor and no pinned memory'(open, pacer) {
    const descriptors = () => readdirSync('/proc/self/fd').length;
    await eventually(() => pinnedKiB() === 0, 'memory is pinned');
    const before = descriptors();
    await pacer.barrier();
    const comm = await open({ sliceSize: SLICE });
    const data = comm.alloc(Int32Array, SLICE);
    await exactAllreduce(comm, data);
    assert.ok(descriptors() > before && pinnedKiB() > 0);
    await pacer.barrier();
    await comm.close();
    await eventually(() => descriptors() <= before && pinnedKiB() === 0, 'something is left');
    assert.equal(data[0], 1007);
  },
};

/** These break the emulated network. */
export const EMULATED_SCENARIOS = {
  async 'a rank has no more queue pairs than its store allows'(open, pacer) {
    const queuePairs = () =>
      JSON.parse(execFileSync('rdma', ['-j', 'resource', 'show', 'qp'])).filter(({ pid }) =>
        existsSync(`/proc/self/task/${pid}`),
      );
    const comm = await open({ sliceSize: SLICE, rails: 1, queuePairs: 3, maxEndpoints: 2 });
    const parts = [await comm.split(0), await comm.split(0), await comm.split(0), comm];
    await Promise.all(parts.map((part, round) => exactAllreduce(part, new Int32Array(16 * SLICE), round)));
    assert.equal(queuePairs().length, 2 * 3);
    assert.ok(parts.some((part) => detailsOf(part).rails[0].evictions > 0));
    await pacer.barrier();
    await Promise.all(parts.slice(0, -1).map((part) => part.close()));
  },

  async 'the smaller of two MTUs is used'(open) {
    const comm = await open({ sliceSize: SLICE, rails: 1, mtu: process.env.PMI_RANK === '0' ? 4096 : 512 });
    const sent = () =>
      Number(readFileSync('/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts', 'latin1'));
    const before = sent();
    await comm.broadcast(new Uint8Array(512 * 1000));
    if (comm.rank === 0) assert.ok(sent() - before >= 1000);
  },

  async 'results are exact under 2% packet loss'(open) {
    const comm = await open(IMPATIENT);
    const resent = () =>
      Number(readFileSync('/sys/class/infiniband/rxe1/ports/1/hw_counters/out_of_seq_request', 'latin1'));
    const before = resent();
    await onRank0(comm, () => setLoss([0, 1, 2, 3], 2));
    for (const data of [new Int32Array(40 * SLICE), comm.alloc(Int32Array, 40 * SLICE)])
      await exactAllreduce(comm, data);
    for (let round = 0; round < 100; round++) await exactAllreduce(comm, new Int32Array(round), round);
    await onRank0(comm, () => setLoss([0, 1, 2, 3], 0));
    assert.ok(resent() > before, 'no packet was lost');
  },

  async 'a rail that goes down in the middle of an allreduce changes nothing, and is used again once it is back'(
    open,
  ) {
    const comm = await open(IMPATIENT);
    await awaitSecondRail(comm);
    await allreduceAcross(comm, comm.alloc(Int32Array, 128 * SLICE), () => unplug(2));
    assert.equal(detailsOf(comm).rails[1].failovers, 1);
    assert.equal(detailsOf(comm).rails[1].open, false);
    await onRank0(comm, () => plug(2));
    await awaitSecondRail(comm);
  },

  async 'slices that a silent rail loses are sent again on the other, after sliceTimeoutMs'(open) {
    const comm = await open({ ...IMPATIENT, ackTimeout: 31, sliceTimeoutMs: 1000 });
    await awaitSecondRail(comm);
    await allreduceAcross(comm, new Int32Array(128 * SLICE), () => setLoss([2, 3], 100));
    assert.ok(total(comm, detailsOf(comm).rails[1].retries) > 0);
    await onRank0(comm, () => setLoss([2, 3], 0));
  },

  async 'slices that arrived unacknowledged are not sent again, though their receiver is in no call'(open) {
    const comm = await open({ ...IMPATIENT, rails: 1 });
    const done = `/tmp/sender-done-${await comm.broadcastObject(process.pid)}`;
    await comm.barrier();
    await sleep(200);
    if (comm.rank === 0) setLoss([1], 100);
    const data = await comm.broadcast(pattern(new Int32Array(SLICE / 2), 1 - comm.rank));
    assert.equal(data[9], 10);
    if (comm.rank === 0) {
      const { failovers, retries } = detailsOf(comm).rails[0];
      assert.deepEqual({ failovers, retries }, { failovers: 1, retries: 0 });
      setLoss([1], 0);
      writeFileSync(done, '');
    }
    while (!existsSync(done)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
    await exactAllreduce(comm, data);
  },

  async 'a send succeeds if its receiver takes it and closes before the acknowledgement gets through'(open) {
    const comm = await open({ ...IMPATIENT, ackTimeout: 31, rails: 1 });
    await sleep(200);
    if (comm.rank === 0) setLoss([1], 100);
    assert.equal((await comm.broadcast(Int32Array.of(comm.rank + 5)))[0], 5);
    if (comm.rank === 0) setLoss([1], 0);
    else await comm.close();
  },

  async 'a link whose only rail stays dead fails after linkRetries, and a new link fails at once, naming both ends'(
    open,
    pacer,
  ) {
    const settings = { ...IMPATIENT, rails: 1, linkRetries: 1 };
    const comm = await open(settings);
    await onRank0(pacer, () => setLoss([0, 1], 100));
    await assert.rejects(comm.barrier(), {
      code: 'ERR_TRANSPORT',
      message: /no rail works after 1 retries \(linkRetries\)/,
    });
    await assert.rejects(open(settings), ({ code, message }) => {
      assert.equal(code, 'ERR_TRANSPORT');
      assert.match(
        message,
        /test transfer from rxe.:1 on \S+ \(RoCE v2 IPv4, GID \d ::ffff:192.0.2.\d, PKey 0xffff\) to rxe.:1/,
      );
      assert.match(message, /no acknowledgement came.*gidIndex/);
      return true;
    });
    await onRank0(pacer, () => setLoss([0, 1], 0));
  },

  async 'a partition that the port is not in is refused by name'(open) {
    await assert.rejects(open({ pkey: 0x12 }), {
      message: /rxe.:1 is not in partition 0x0012 \(its table has 0xffff/,
    });
  },

  async 'queue pairs have the attributes that were set'(open) {
    const attributes = { trafficClass: 106, mtu: 2048, gidIndex: 1, ackTimeout: 15 };
    const comm = await open({ ...attributes, pkey: 0x7fff, rails: 1 });
    await exactAllreduce(comm, new Int32Array(SLICE));
    // Soft-RoCE has no service levels, and reports 0 whatever it is given.
    assert.deepEqual(detailsOf(comm).rails[0].attributes, { ...attributes, pkeyIndex: 0, serviceLevel: 0 });
  },
};

/** For the longer set. */
export const SOAK_SCENARIOS = {
  async 'results are exact while rails keep failing and the store keeps evicting'(open) {
    const comm = await open({ ...IMPATIENT, maxEndpoints: 1, linkRetries: 100 });
    const parts = [comm, await comm.split(0)];
    const arrays = [comm.alloc(Int32Array, 48 * SLICE), new Int32Array(48 * SLICE)];
    for (let round = 0; round < 40; round++) {
      const ends = [[0], [1], [2], [3], [0, 1], [2, 3], [1, 2]][round % 7];
      const calls = parts.map((part, i) => exactAllreduce(part, arrays[(i + comm.rank * round) % 2], round));
      if (comm.rank === 0) {
        await sleep((round * 37) % 100);
        setLoss(ends, 100);
        await sleep(400);
        setLoss(ends, 0);
      }
      await Promise.all(calls);
    }
    assert.ok(total(comm, detailsOf(comm).rails[0].failovers + detailsOf(comm).rails[1].failovers) > 0);
    await parts[1].close();
  },
};
