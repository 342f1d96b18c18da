// A case of the verbs tier. Soft-RoCE's only PKey is 0xffff, and its node description is "rxe".
import assert from 'node:assert/strict';

import { assertSucceeded } from '../support/job.js';

export async function useFabrics(_, { assert, failureOf, fs, init, load }) {
  const { configOf } = await load('../fabric/files.js');
  const fabricConfig = `/tmp/opafm-${process.pid}.xml`;
  const fabrics = [
    { Name: 'Admin', PKey: '0x7fff', Security: 1, LimitedMember: 'All' },
    { Name: 'Compute', PKey: '0x7fff', QOS: 1, BaseSL: 3, MaxMTU: 2048, Member: 'Soft' },
    { Name: 'Storage', PKey: '0x0012', Member: 'All' },
  ];
  const open = (index) => {
    const groups = [{ Name: 'Soft', NodeDesc: 'r?e*' }];
    fs.writeFileSync(fabricConfig, configOf({ groups, fabrics: [fabrics[index]] }));
    return init({ fabricConfig, virtualFabric: fabrics[index].Name, rails: 1 });
  };
  const limited = await failureOf(() => open(0));
  const comm = await open(1);
  assert.ok((await comm.allreduce(new Int32Array(2 ** 16).fill(comm.rank + 1))).every((sum) => sum === 3));
  const { mtu } = comm.stats().links[0].details.rails[0].attributes;
  return { limited, mtu, keyless: await failureOf(() => open(2)) };
}

export function assertFabricsApplied(result) {
  const { reports } = assertSucceeded(result);
  assert.equal(reports.length, 2);
  for (const { limited, mtu, keyless } of reports) {
    assert.deepEqual([limited.code, limited.ranks], ['ERR_CONFIG', [0, 1]]);
    assert.match(limited.message, /virtual fabric Admin, rank 0 .* are both limited members/);
    assert.equal(mtu, 2048);
    assert.match(keyless.message, /not in partition 0x0012/);
  }
}
