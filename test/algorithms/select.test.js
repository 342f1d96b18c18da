import assert from 'node:assert/strict';
import { keepsOrder } from '../../dist/lib/algorithms/catalogue.js';
import { COLLECTIVES, NOBODY } from '../../dist/lib/algorithms/plan.js';
import { ALGORITHM_NAMES, ALGORITHMS, selectAlgorithm } from '../../dist/lib/algorithms/select.js';
import { SELECTION_TABLE } from '../../dist/lib/algorithms/selection-table.js';
import { createTopology } from '../../dist/lib/algorithms/topology.js';
import { CHUNKED } from './simulator/calls.js';
import { EVERY_ALGORITHM, topologyOf } from './simulator/cases.js';

const MiB = 2 ** 20;
const oneHost = (size) => ({ topology: topologyOf(size, () => 0), sharedMemory: true });
const hostsOf = (ranks, size) => ({ topology: topologyOf(size, (rank) => Math.floor(rank / ranks)) });

function select(collective, situation, tuned) {
  const defaults = { bytes: 8, sharedMemory: false, crowded: false, ordered: false, uneven: false };
  return selectAlgorithm(collective, { ...defaults, ...situation }, tuned);
}

function* everySituation() {
  for (const size of [1, 2, 3, 4, 8, 9, 64, 1000]) {
    for (const layout of [oneHost(size), hostsOf(1, size), hostsOf(4, size)]) {
      for (let flags = 0; flags < 8; flags++) {
        const [crowded, ordered, uneven] = [1, 2, 4].map((bit) => (flags & bit) !== 0);
        for (let bytes = 0; bytes < 2 ** 35; bytes = 2 * bytes || 1)
          yield { ...layout, bytes, crowded, ordered, uneven };
      }
    }
  }
}

function planFor(collective, name, { topology }, count, rank = 0) {
  return ALGORITHMS[collective][name]({ rank, topology, count, root: 0, inPlace: false });
}

describe('selectAlgorithm', () => {
  it('always finds an algorithm that can do the call, with no scratch for large messages', () => {
    const needsScratch = (collective, name) => planFor(collective, name, oneHost(8), 1, 4).scratchCount > 0;
    for (const collective of COLLECTIVES) {
      const withScratch = Object.keys(ALGORITHMS[collective]).filter((name) =>
        needsScratch(collective, name),
      );
      for (const situation of everySituation()) {
        const name = select(collective, situation);
        assert.ok(name in ALGORITHMS[collective]);
        if (situation.ordered) assert.ok(keepsOrder(collective, name));
        if (situation.uneven && collective === 'alltoall') assert.equal(name, 'direct');
        if (situation.bytes > MiB / 4) assert.ok(!withScratch.includes(name), `${name} ${collective}`);
      }
    }
  });

  it('has a use for every algorithm, and names only those that exist', () => {
    assert.ok(ALGORITHM_NAMES.length <= 15);
    for (const collective of COLLECTIVES) {
      const chosen = new Set(Array.from(everySituation(), (situation) => select(collective, situation)));
      assert.deepEqual(chosen, new Set(Object.keys(ALGORITHMS[collective])));
      assert.deepEqual(chosen, new Set(SELECTION_TABLE[collective].map((row) => row.algorithm)));
    }
  });

  it('follows size, rank count and layout', () => {
    assert.equal(select('allreduce', { ...oneHost(2), bytes: 16384 }), 'recursive-doubling');
    assert.equal(select('allreduce', { ...oneHost(2), bytes: 16385 }), 'ring');
    assert.equal(select('allreduce', { ...hostsOf(1, 1000), bytes: MiB }), 'halving-doubling');
    assert.equal(select('allreduce', { ...hostsOf(8, 64), bytes: 64 * MiB }), 'hierarchical');
    assert.equal(select('allreduce', { ...hostsOf(8, 64), bytes: 64 * MiB, ordered: true }), 'direct');
    assert.equal(select('broadcast', hostsOf(8, 64)), 'hierarchical-tree');
  });

  it('prefers, on one host, plans that can lend all that they send', () => {
    for (const collective of [
      'allreduce',
      'broadcast',
      'allgather',
      'reduceScatter',
      'alltoall',
      'gather',
      'scatter',
    ]) {
      for (const size of [2, 3, 8, 32]) {
        const name = select(collective, { ...oneHost(size), bytes: 64 * MiB });
        const steps = [0, 1].flatMap((rank) =>
          planFor(collective, name, oneHost(size), 1000, rank).stages.flat(),
        );
        assert.ok(
          steps.every(({ to, lends }) => lends || to === NOBODY),
          `${name} ${collective}`,
        );
      }
    }
  });

  it('applies a forced algorithm to the calls that have it', () => {
    const forced = { ...oneHost(4), forced: 'bruck' };
    assert.equal(select('alltoall', { ...forced, bytes: 64 * MiB }), 'bruck');
    assert.equal(select('alltoall', { ...forced, uneven: true }), 'direct');
    assert.equal(select('barrier', forced), 'dissemination');
  });

  it('refuses a forced algorithm that cannot keep the order, unless nothing is reduced', () => {
    const forced = { ...oneHost(4), forced: 'ring', ordered: true };
    assert.throws(() => select('allreduce', forced), {
      name: 'RingwireError',
      code: 'ERR_CONFIG',
      message: /ring allreduce .* rank order.* bruck or direct or flat/,
    });
    assert.equal(select('broadcast', forced), 'ring');
  });

  it('puts tuned rows first, but not before a promise', () => {
    const tuned = { allreduce: [{ algorithm: 'halving-doubling', maxBytes: 100 }] };
    assert.equal(select('allreduce', oneHost(2), tuned), 'halving-doubling');
    assert.equal(select('allreduce', { ...oneHost(2), bytes: 101 }, tuned), 'recursive-doubling');
    assert.equal(select('allreduce', { ...oneHost(2), ordered: true }, tuned), 'flat');
  });
});

describe('a plan', () => {
  it('does not grow with the message, and stays exact past 2^32 elements', () => {
    const layout = hostsOf(4, 11);
    for (const { collective, name } of EVERY_ALGORITHM) {
      const count = 2 ** (CHUNKED.includes(collective) ? 30 : 33) + 1;
      const [small, large] = [1, count].map((length) => planFor(collective, name, layout, length, 1));
      assert.equal(large.stages.flat().length, small.stages.flat().length);
      assert.ok(large.lanes <= 2);
      for (const { count: length, source, operand, target } of large.stages.flat()) {
        const numbers = [length, ...[source, operand, target].map((place) => place?.offset ?? 0)];
        assert.ok(numbers.every((number) => Number.isSafeInteger(number) && number >= 0));
      }
    }
  });

  it('for a large allreduce of two ranks reduces, keeps and returns its half in one step', () => {
    for (const name of ['ring', 'halving-doubling', 'direct']) {
      const { stages } = planFor('allreduce', name, oneHost(2), 1000);
      const outline = stages.map((steps) => steps.map(({ from, to, completes }) => [from, to, completes]));
      assert.deepEqual(outline, [
        [
          [NOBODY, 1, 0],
          [1, 1, 2],
          [1, NOBODY, 0],
        ],
      ]);
    }
  });
});

describe('createTopology', () => {
  it('keeps each host together in the ring, however ranks were numbered', () => {
    assert.deepEqual(createTopology(['b', 'a', 'b', 'c', 'a']), {
      size: 5,
      hosts: [[0, 2], [1, 4], [3]],
      hostOf: [0, 1, 0, 2, 1],
      ring: [0, 2, 1, 4, 3],
      ringPosition: [0, 2, 1, 4, 3],
    });
  });

  it('keeps each rack together too', () => {
    const { hosts, ringPosition } = createTopology(['a', 'b', 'c', 'd', 'a'], ['x', 'y', 'x', 'y', 'x']);
    assert.deepEqual(hosts, [[0, 4], [2], [1], [3]]);
    assert.deepEqual(ringPosition, [0, 3, 2, 4, 1]);
  });
});
