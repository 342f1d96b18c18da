import assert from 'node:assert/strict';

import { chooseGid, choosePorts, findPkey, pairPorts } from '../../dist/lib/transports/verbs/choice.js';
import { partitionConflict } from '../../dist/lib/transports/verbs/explain.js';
import { portName } from '../../dist/lib/transports/verbs/ports.js';

const [LOCAL, V4, V6, ZEROCONF] = ['fe80::1', '::ffff:192.0.2.1', '2001:db8::1', '::ffff:169.254.0.1'];
const gid = (index, address, version) => ({ index, address, version });
const bothVersions = (index, address) => [gid(index, address, 1), gid(index + 1, address, 2)];

const roce = (device, more) => ({
  ...{ device, port: 1, state: 'ACTIVE', linkLayer: 'Ethernet', gigabits: 100, distance: 10 },
  ...{ gids: [...bothVersions(0, LOCAL), ...bothVersions(2, V4)], pkeys: [0xffff], ...more },
});
const infiniband = (device, more) =>
  roce(device, { linkLayer: 'InfiniBand', gids: [gid(0, LOCAL, 1)], ...more });

describe('the choice of a GID', () => {
  const cases = {
    'RoCE v2 over IPv4, of all kinds': [
      [LOCAL, V6, V4].flatMap((address, i) => bothVersions(2 * i, address)),
      5,
    ],
    'IPv6 where there is no IPv4': [[...bothVersions(0, LOCAL), ...bothVersions(2, V6)], 3],
    'a routable IPv6 address before a link-local IPv4 one': [[gid(0, ZEROCONF, 2), gid(1, V6, 2)], 1],
    'RoCE v1 where there is no v2': [[gid(0, LOCAL, 1), gid(1, V4, 1)], 1],
    'a link-local address as the last resort': [bothVersions(0, LOCAL), 1],
    'the first of equals, past holes': [[gid(0, LOCAL, 2), gid(7, V4, 2), gid(40, '::ffff:192.0.2.9', 2)], 7],
    'none from an empty table': [[], undefined],
  };
  for (const [title, [gids, index]] of Object.entries(cases)) {
    it(`takes ${title}`, () => assert.equal(chooseGid(roce('a', { gids }))?.index, index));
  }

  it('takes the first on InfiniBand', () => {
    assert.equal(chooseGid(infiniband('a', { gids: [gid(0, LOCAL, 1), gid(1, V6, 1)] })).index, 0);
  });

  it('obeys gidIndex', () => assert.equal(chooseGid(roce('a'), 0).index, 0));
});

describe('the search for a partition key', () => {
  const table = [0x7fff, 0, 0x0012, 0x8034, 0x8012, 0x0056];
  const cases = [
    [undefined, 0],
    [0xffff, 0],
    [0x0034, 3],
    [0x8056, 5],
    [0x0012, 4],
    [0x0099, -1],
  ];
  it('matches the low 15 bits, and prefers full membership', () => {
    for (const [pkey, index] of cases) assert.equal(findPkey(table, pkey), index, `key ${pkey}`);
  });

  it('refuses ends that cannot reach each other', () => {
    const end = (name, pkey) => ({ name, network: 'InfiniBand', lid: 4, pkey });
    assert.equal(partitionConflict(end('a', 0x8012), end('b', 0x0012)), undefined);
    assert.match(
      partitionConflict(end('a', 0x12), end('b', 0x12)),
      /^a .*0x0012.* and b .*limited members.*pkey/,
    );
    assert.match(partitionConflict(end('a', 0x8012), end('b', 0xffff)), /different partitions: set pkey/);
  });
});

describe('the choice of ports', () => {
  const cases = {
    'the nearest first': [
      [roce('a', { distance: 32 }), roce('b'), roce('c', { distance: 12 })],
      {},
      'b:1 c:1 a:1',
    ],
    'no slow port beside a fast one': [
      [roce('a', { gigabits: 25 }), infiniband('b', { distance: 32 })],
      {},
      'b:1',
      /a:1 is a worse/,
    ],
    'InfiniBand before RoCE of its speed': [[roce('a'), infiniband('b')], {}, 'b:1', /a:1 is a worse/],
    'a port with an address before a faster one without': [
      [roce('a', { gigabits: 400, gids: [gid(0, LOCAL, 2)] }), roce('b')],
      {},
      'b:1',
      /a:1/,
    ],
    'no port that is down': [
      [roce('a', { state: 'DOWN' }), roce('a', { port: 2 })],
      {},
      'a:2',
      /a:1 is DOWN .*cable/,
    ],
    'no port without a subnet manager': [[infiniband('a', { state: 'INIT' })], {}, '', /subnet manager/],
    'no iWARP port': [[roce('a', { linkLayer: 'iWARP' })], {}, '', /iWARP/],
    'what devices names, in its order': [
      [roce('a'), roce('b'), roce('b', { port: 2, gigabits: 1 })],
      { devices: ['b:2', 'a'] },
      'b:2 a:1',
    ],
    'each port once': [[roce('a'), roce('a', { port: 2 })], { devices: ['a:2', 'a'] }, 'a:2 a:1'],
    'only members of the partition': [
      [infiniband('a'), infiniband('b', { pkeys: [0xffff, 0x8012] })],
      { pkey: 0x12 },
      'b:1',
      /a:1 is not in partition 0x0012 .*0xffff.*pkey/,
    ],
    'no port whose GID is a hole': [
      [roce('a')],
      { gidIndex: 5 },
      '',
      /a:1 has no GID 5 .*gidIndex to one of 0, 1, 2, 3/,
    ],
  };
  for (const [title, [ports, wishes, names, refusal = /^$/]] of Object.entries(cases)) {
    it(`takes ${title}`, () => {
      const { chosen, refused } = choosePorts(ports, wishes);
      assert.equal(chosen.map(portName).join(' '), names);
      assert.match(refused.join(), refusal);
    });
  }

  it('keeps a card small', () => {
    const ports = Array.from({ length: 64 }, (_, i) => roce(`vf${i}`));
    assert.equal(choosePorts(ports, {}).chosen.length, 8);
  });
});

describe('the pairing of ports into rails', () => {
  /** In "a b2", b is 2 further from the rank's cores. Capitals are on another network. */
  const card = (text) =>
    text.split(' ').map(([device, distance = 0]) => ({
      device,
      port: 1,
      distance: Number(distance),
      network: String(device < 'a'),
    }));
  const cases = {
    'joins ports of the same name': ['a b', 'b a', {}, 'aa bb'],
    'goes by position without affinity': ['a b', 'b a', { railAffinity: false }, 'ab ba'],
    'goes by position where names differ': ['a b', 'c d e', {}, 'ac bd'],
    'leaves out ports that are far from both': ['a b c2 d2', 'a b c2 d2', {}, 'aa bb'],
    'keeps to names between ranks on different sockets': ['a b2', 'b a2', {}, 'aa bb'],
    'takes the nearest of each without affinity': ['a b2', 'b a2', { railAffinity: false }, 'ab'],
    'stops at rails': ['a b c', 'a b c', { rails: 2 }, 'aa bb'],
    'never joins different networks': ['A b', 'c', {}, 'bc'],
    'may find none': ['A', 'a', {}, ''],
  };
  for (const [title, [first, second, settings, expected]] of Object.entries(cases)) {
    it(title, () => {
      const pairs = pairPorts(card(first), card(second), { rails: 4, railAffinity: true, ...settings });
      assert.equal(pairs.map(([a, b]) => a.device + b.device).join(' '), expected);
    });
  }
});
