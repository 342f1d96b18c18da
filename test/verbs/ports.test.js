import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';

import { listPorts, readErrorCounters } from '../../dist/lib/transports/verbs/ports.js';

const PORT = 'class/infiniband/mlx5_10/ports/1';
const FILES = {
  'devices/system/node/node0/cpu0': '',
  'devices/system/node/node1/cpu1': '',
  'devices/system/node/node1/distance': '21 10',
  'class/infiniband/mlx5_10/node_type': '1: CA',
  'class/infiniband/mlx5_10/device/numa_node': '1',
  [`${PORT}/state`]: '4: ACTIVE',
  [`${PORT}/link_layer`]: 'Ethernet',
  [`${PORT}/rate`]: '200 Gb/sec (4X HDR)',
  [`${PORT}/gids/0`]: 'fe80:0000:0000:0000:0202:00ff:fe00:0001',
  [`${PORT}/gid_attrs/types/0`]: 'IB/RoCE v1',
  [`${PORT}/gids/1`]: '0000:0000:0000:0000:0000:0000:0000:0000',
  [`${PORT}/gids/2`]: 'fe80:0000:0000:0000:0000:0000:0000:0000',
  [`${PORT}/gids/131`]: '0000:0000:0000:0000:0000:ffff:c000:0201',
  [`${PORT}/gid_attrs/types/131`]: 'RoCE v2',
  ...Object.fromEntries(
    Array.from({ length: 11 }, (_, i) => [`${PORT}/pkeys/${i}`, `0x800${i.toString(16)}`]),
  ),
  [`${PORT}/counters/symbol_error`]: '3',
  [`${PORT}/counters/port_xmit_data`]: '999',
  [`${PORT}/counters/port_rcv_errors`]: 'N/A (no PMA)',
  [`${PORT}/hw_counters/local_ack_timeout_err`]: '0',
  'class/infiniband/mlx5_2/node_type': '4: RNIC',
  'class/infiniband/mlx5_2/device/numa_node': '-1',
  'class/infiniband/mlx5_2/ports/2/state': '1: DOWN',
};

describe('reading RDMA ports from sysfs', () => {
  let sysfs;
  before(() => {
    sysfs = mkdtempSync(join(tmpdir(), 'ringwire-sysfs-'));
    for (const [path, text] of Object.entries(FILES)) {
      mkdirSync(dirname(join(sysfs, path)), { recursive: true });
      writeFileSync(join(sysfs, path), `${text}\n`);
    }
  });
  after(() => rmSync(sysfs, { recursive: true }));

  it('lists ports in order, with their tables and without the holes', () => {
    assert.deepEqual(listPorts({ sysfs, cores: [0] }), [
      {
        device: 'mlx5_2',
        port: 2,
        state: 'DOWN',
        linkLayer: 'iWARP',
        gigabits: 0,
        distance: 0,
        gids: [],
        pkeys: [],
      },
      {
        ...{
          device: 'mlx5_10',
          port: 1,
          state: 'ACTIVE',
          linkLayer: 'Ethernet',
          gigabits: 200,
          distance: 21,
        },
        gids: [
          { index: 0, address: 'fe80::202:ff:fe00:1', version: 1 },
          { index: 131, address: '::ffff:192.0.2.1', version: 2 },
        ],
        pkeys: Array.from({ length: 11 }, (_, i) => 0x8000 + i),
      },
    ]);
  });

  it('measures distance from the nearest allowed core', () => {
    assert.equal(listPorts({ sysfs, cores: [0, 1] })[1].distance, 10);
  });

  it('finds none on a host without RDMA', () =>
    assert.deepEqual(listPorts({ sysfs: join(sysfs, 'devices') }), []));

  it('reads the error counters that have a value', () => {
    assert.deepEqual(readErrorCounters({ device: 'mlx5_10', port: 1 }, sysfs), {
      symbol_error: 3,
      local_ack_timeout_err: 0,
    });
  });
});
