// One rank of the conformance suite. Its argument is a JSON list of rounds: { check, settings, ...the check's options }.
import assert from 'node:assert/strict';

import { init } from 'ringwire';

import { ALGORITHMS } from '../../dist/lib/algorithms/select.js';
import { report } from '../support/report.js';
import { makeData, randomSource, TYPES } from './reference.js';
import { CHUNKED, KEEPS_LENGTH, REDUCING, runTrial } from './trial.js';

const SLICES_PER_ROUND = 4;
const ORDER_KEEPING = [undefined, 'direct', 'flat'];

/** Counts on both sides of each place where slices, rounds and chunks begin. */
function boundaryCounts(sliceElements, size) {
  const edges = [
    0,
    size,
    ...[1, 2, SLICES_PER_ROUND, 2 * SLICES_PER_ROUND].map((slices) => slices * sliceElements),
  ];
  const all = [...edges, ...edges.map((edge) => edge * size), 41 * sliceElements * size];
  return [...new Set(all.flatMap((edge) => [edge - 1, edge, edge + 1]))].filter((count) => count >= 0);
}

function randomTrial(comm, random, maxCount) {
  const { algorithm } = comm.settings;
  const names = [...KEEPS_LENGTH, ...CHUNKED].filter((name) => !algorithm || algorithm in ALGORITHMS[name]);
  const name = random.pick(names);
  const halvesWork = ORDER_KEEPING.includes(algorithm) || !REDUCING.includes(name);
  const type = random.pick(Object.values(TYPES).filter(({ half }) => halvesWork || !half));
  const chunked = CHUNKED.includes(name);
  const bound = random.pick([2, 10, 100, maxCount, maxCount]) / (chunked ? comm.size : 1);
  const count = random.below(bound + 1);
  const uneven = chunked && random.below(2) === 0;
  const row = () =>
    Array.from({ length: comm.size }, () => (uneven ? random.below(4) && random.below(bound + 1) : count));
  const common = row();
  const shares = chunked ? common.map(() => (name === 'alltoall' ? row() : common)) : undefined;
  const [op, root, exclusive, seed] = [
    random.pick(type.ops),
    random.below(comm.size),
    random.below(2) === 0,
    random.below(1e6),
  ];
  return { name, type, op, root, exclusive, count, uneven, shares, seed };
}

/** Every rank sends to one and receives from another, under tags that it receives in the opposite order. */
async function exchangeMessages(comm, random, maxCount) {
  const distance = random.below(comm.size);
  const [to, from] = [(comm.rank + distance) % comm.size, (comm.rank + comm.size - distance) % comm.size];
  const messages = [0, 1, 1].map((tag) => ({
    tag,
    length: random.below(random.pick([5, 4 * maxCount])),
    seed: random.below(1e6),
  }));
  const dataOf = ({ length, seed }, rank) => makeData(TYPES.Int32Array, 'sum', length, seed + rank);
  const sends = messages.map((message) => {
    const data = dataOf(message, comm.rank);
    const shared = message.seed % 2 === comm.rank % 2 ? comm.alloc(Int32Array, data.length) : data;
    shared.set(data);
    return comm.send(shared, to, { tag: message.tag });
  });
  for (const message of [messages[1], messages[2], messages[0]]) {
    const into = message.seed % 3 ? new Int32Array(message.length) : comm.alloc(Int32Array, message.length);
    assert.deepEqual(await comm.recv(into, from, { tag: message.tag }), dataOf(message, from));
  }
  await Promise.all(sends);
}

async function exchangeObjects(comm, random) {
  const [root, length] = [random.below(comm.size), random.below(300)];
  const valueOf = (rank) => ({
    rank,
    text: 'é'.repeat(length * rank),
    values: new Float64Array(length).fill(rank),
  });
  const [one, all] = await Promise.all([
    comm.broadcastObject(valueOf(comm.rank), { root }),
    comm.allgatherObject(valueOf(comm.rank)),
  ]);
  assert.deepEqual(one, valueOf(root));
  assert.deepEqual(
    all,
    Array.from({ length: comm.size }, (_, rank) => valueOf(rank)),
  );
}

const CHECKS = {
  async boundaries(comm, { names = ['allreduce', 'broadcast'] }) {
    const counts = boundaryCounts(comm.settings.sliceSize / 4, comm.size);
    for (const count of counts) {
      for (const name of names) {
        await runTrial(comm, {
          name,
          type: TYPES.Int32Array,
          op: 'sum',
          root: count % comm.size,
          count,
          seed: count,
        });
      }
    }
    return counts.length * names.length;
  },

  async arithmetic(comm, { count = 1031 }) {
    const trials = Object.values(TYPES).flatMap((type) => type.ops.map((op) => ({ type, op })));
    for (const [seed, trial] of trials.entries())
      await runTrial(comm, { name: 'allreduce', count, seed, ...trial });
    return trials.length;
  },

  /** Results of this size are written past the cache. */
  async large(comm) {
    const share = Math.ceil(2 ** 21 / comm.size) + 77;
    const shares = Array(comm.size).fill(Array(comm.size).fill(share));
    const names = ['allreduce', 'broadcast', 'allgather', 'reduceScatter', 'alltoall'];
    for (const [seed, name] of names.entries()) {
      const count = share * comm.size;
      await runTrial(comm, {
        name,
        type: TYPES.Float64Array,
        op: 'avg',
        root: 1,
        count,
        shares,
        seed,
        style: 'out',
      });
    }
    return names.length;
  },

  /** From its third turn on, a short call runs from the slices that it has kept. */
  async repeats(comm, { seed, calls, maxCount }) {
    const random = randomSource(seed);
    for (let call = 0; call < calls; call++) await runTrial(comm, randomTrial(comm, random, maxCount), 5);
    return calls;
  },

  /** Bursts of calls that are in flight together, on the communicator and on a part of it. */
  async random(comm, { seed, bursts, maxCount }) {
    const random = randomSource(seed);
    const colors = Array.from({ length: comm.size }, () => random.pick([0, 0, 1, 1, null]));
    const part = await comm.split(colors[comm.rank], -comm.rank);
    const later = colors.filter((color, rank) => color === colors[comm.rank] && rank > comm.rank);
    assert.equal(part?.rank, colors[comm.rank] === null ? undefined : later.length);
    const partRandom = randomSource(seed + 1 + colors[comm.rank]);
    for (let burst = 0; burst < bursts; burst++) {
      const calls = [exchangeMessages(comm, random, maxCount)];
      for (let call = random.below(3); call >= 0; call--)
        calls.push(runTrial(comm, randomTrial(comm, random, maxCount)));
      if (part) calls.push(runTrial(part, randomTrial(part, partRandom, maxCount)));
      calls.push(burst % 2 ? comm.barrier() : exchangeObjects(comm, random));
      await Promise.all(calls);
    }
    await part?.close();
    return bursts;
  },
};

const done = [];
for (const { check, settings, hosts, ...options } of JSON.parse(process.argv[2])) {
  const hostId = hosts && `host${Number(process.env.PMI_RANK) % hosts}`;
  const comm = await init({ timeoutMs: 100_000, hostId, ...settings });
  const checked = await CHECKS[check](comm, options);
  const { links, bytesSent } = comm.stats();
  done.push({ checked, bytesSent, transports: [...new Set(links.map((link) => link.transport))].sort() });
  await comm.close();
}
report(done);
