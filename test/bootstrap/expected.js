import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';

import { pathOf } from '../support/job.js';
import { LENGTHS, valueOf } from './ranks/values.js';

export const EXCHANGE = pathOf(new URL('ranks/exchange.js', import.meta.url));

/** Checks the reports of ranks/exchange.js. */
export function assertExchanged(reports, name, size) {
  const expected = Array.from({ length: size }, (_, rank) => ({
    name,
    jobId: reports[0].jobId,
    rank,
    size,
    digests: LENGTHS.map((length) =>
      createHash('sha1')
        .update(valueOf((rank + 1) % size, length))
        .digest('hex'),
    ),
    second: `from ${(rank + size - 1) % size}`,
  }));
  assert.deepEqual(reports, expected);
  assert.ok(reports[0].jobId);
}

export function assertRefused({ error }, ranks, message) {
  assert.match(error.message, message);
  assert.deepEqual([error.code, error.ranks], ['ERR_BOOTSTRAP', ranks]);
}
