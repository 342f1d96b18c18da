import assert from 'node:assert/strict';

import { limitProblems } from '../../dist/launch/doctor/limits.js';
import { counterProblems } from '../../dist/launch/doctor/rdma.js';
import { compile } from '../../dist/launch/doctor/report.js';
import { scheduleRounds } from '../../dist/launch/doctor/survey.js';

const upTo = (length) => [...Array(length).keys()];

describe("the doctor's judgement", () => {
  it('measures any number of hosts in four rounds, with two or three links each', () => {
    for (const count of [...upTo(20), 1000, 1001].slice(1)) {
      const rounds = scheduleRounds(upTo(count));
      assert.equal(rounds.length, 4);
      for (const ends of rounds.map((pairs) => pairs.flat())) assert.equal(new Set(ends).size, ends.length);
      const pairs = rounds.flat();
      assert.equal(new Set(pairs.map(String)).size, pairs.length);
      for (const host of upTo(count)) {
        const links = pairs.filter((pair) => pair.includes(host)).length;
        assert.ok(links >= Math.min(2, count - 1) && links <= 3, `host ${host} of ${count} has ${links}`);
      }
    }
  });

  /** `change(a, b)` gives what is special about the link between two of six hosts. */
  function problemsOf(change) {
    const links = scheduleRounds(upTo(6))
      .flat()
      .map((ranks) => ({
        ...{ ranks, hosts: ranks.map((rank) => `h${rank}`), withinHost: false, transport: 'verbs' },
        ...{ latencyUs: 2, bytesPerSecond: [10e9, 9e9], ...change(...ranks) },
      }));
    return compile(6, { hosts: [], links }).problems.map(({ what, fix }) => `${what} ${fix}`);
  }

  it('lets ordinary differences pass', () => {
    assert.deepEqual(
      problemsOf((a) => a === 2 && { latencyUs: 8, bytesPerSecond: [5e9, 6e9] }),
      [],
    );
  });

  it('flags a link that is slow one way, or late', () => {
    const [slow, late, ...more] = problemsOf(
      (a, b) => ({ '0,1': { bytesPerSecond: [9e9, 1e8] }, '3,4': { latencyUs: 50 } })[[a, b]],
    );
    assert.match(
      slow,
      /between h0 and h1 is slow: 100 MB\/s from h1, where good links carry 10 GB\/s. Check the switches/,
    );
    assert.match(late, /between h3 and h4 is slow: a latency of 50 us/);
    assert.deepEqual(more, []);
  });

  it('blames a host whose links are all slow', () => {
    const problems = problemsOf((...ends) => ends.includes(4) && { bytesPerSecond: [1e9, 1e9] });
    assert.deepEqual(
      problems.map((text) => /Every link of (\w+)/.exec(text)[1]),
      ['h4', 'h4', 'h4'],
    );
  });

  it('compares a link only with its own transport, and notes a mixture', () => {
    const problems = problemsOf(
      (...ends) => ends.includes(4) && { transport: 'tcp', bytesPerSecond: [1e9, 1e9] },
    );
    assert.match(problems.join('\n'), /^3 of 9 links between hosts use TCP.*$/);
  });

  it('warns of limits only where they matter', () => {
    const warnings = (...args) =>
      limitProblems(...args)
        .map(({ what }) => what)
        .join();
    assert.match(warnings({ lockedBytes: 65536, descriptors: null }, true, 2), /locked memory is 64 KiB/);
    assert.match(
      warnings({ lockedBytes: null, descriptors: 1024 }, true, 512),
      /descriptors is 1024.*need 3322/,
    );
    assert.equal(warnings({ lockedBytes: 65536, descriptors: 1024 }, false, 64), '');
  });

  it('warns of the counters that mean a bad cable or key', () => {
    const errorCounters = {
      symbol_error: 3,
      link_downed: 1,
      port_xmit_discards: 9,
      port_rcv_constraint_errors: 1,
    };
    assert.deepEqual(
      counterProblems({ name: 'mlx5_0:1', errorCounters }).map(({ what }) => what),
      [
        'mlx5_0:1 has counted errors: symbol_error 3.',
        'mlx5_0:1 has counted errors: port_rcv_constraint_errors 1.',
      ],
    );
  });
});
