import assert from 'node:assert/strict';

import { measureStartup } from './startup.js';

describe('a large job', () => {
  it('starts, reduces and exits at 64 ranks, with no cost per rank that grows like the job', async () => {
    const [small, large] = [await measureStartup(8), await measureStartup(64)];
    for (const { sums } of large.ranks) assert.deepEqual(sums, [2080, 2080]);
    const assertGrowth = (name, statistic, limit) => {
      const [from, to] = [small[name][statistic], large[name][statistic]];
      assert.ok(from > 0 && to <= limit * from, `${name}, ${statistic}: ${from} at 8 ranks and ${to} at 64`);
    };
    // Eight times the ranks. Only rank 0 reads every card, and links grow with the logarithm.
    for (const name of ['kvsRequests', 'kvsBytes']) {
      assertGrowth(name, 'mean', 1.25);
      assertGrowth(name, 'most', 8);
    }
    assertGrowth('descriptors', 'most', 3);
  });
});
