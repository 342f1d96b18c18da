import assert from 'node:assert/strict';

import { announces, countIn, Immediate, immediate, SLOTS } from '../../dist/lib/transports/verbs/layout.js';

describe('immediate values', () => {
  it('give whole counts back where their 23 bits wrap, and where 32 would', () => {
    for (const wrap of [SLOTS + 40, 2 ** 22, 2 ** 23, 2 ** 31, 2 ** 32, 2 ** 40]) {
      for (let slice = wrap - 40; slice < wrap + 40; slice++) {
        const word = (count) => immediate((count % SLOTS) | Immediate.Landed, count) | 0;
        for (const away of [-SLOTS, 0, 32]) assert.equal(countIn(word(slice + away), slice), slice + away);
        assert.ok(announces(word(slice + 1), slice));
        assert.ok(!announces(word(slice + 1 - SLOTS), slice));
      }
    }
  });
});
