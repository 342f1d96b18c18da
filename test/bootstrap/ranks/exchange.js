// Goes through the store as init() does, and reports what it read. The argument is a placement, as JSON.
import { createHash } from 'node:crypto';

import { openStore } from '../../../dist/lib/bootstrap/open-store.js';
import { resolveSettings } from '../../../dist/lib/settings.js';
import { report } from '../../support/report.js';
import { LENGTHS, valueOf } from './values.js';

const placement = JSON.parse(process.argv[2] ?? '{}');
let store;
try {
  store = await openStore(resolveSettings(), placement);
  report(store ? await exchange(store) : 'alone', placement.rank);
} catch (error) {
  report({ error }, placement.rank);
  store?.abort(error.message);
  process.exitCode = 1;
}

async function exchange(store) {
  const { name, jobId, rank, size } = store;
  await Promise.all(LENGTHS.map((length) => store.put(`v${length}`, valueOf(rank, length))));
  await store.fence();
  const next = (rank + 1) % size;
  const values = await Promise.all(LENGTHS.map((length) => store.get(next, `v${length}`)));
  await store.put('second', Buffer.from(`from ${rank}`));
  await store.fence();
  const second = Buffer.from(await store.get((rank + size - 1) % size, 'second')).toString();
  await store.finalize();
  const digests = values.map((value) => createHash('sha1').update(value).digest('hex'));
  return { name, jobId, rank, size, digests, second };
}
