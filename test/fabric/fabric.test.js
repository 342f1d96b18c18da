import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';

import { init } from 'ringwire';

import { topologyOf } from '../../dist/lib/bootstrap/card.js';
import { resolveSettings } from '../../dist/lib/settings.js';
import { applyFabric, readFabric } from '../../dist/lib/transports/verbs/fabric/index.js';
import { matchesNode } from '../../dist/lib/transports/verbs/fabric/node-pattern.js';
import { unreachableRanks } from '../../dist/lib/transports/verbs/fabric/standing.js';
import { serviceOf } from '../../dist/lib/transports/verbs/service.js';
import { COMPUTE, configOf, writeSysfs } from './files.js';

describe('virtual fabrics', () => {
  let root;
  before(() => (root = mkdtempSync(`${tmpdir()}/ringwire-fabric-`)));
  after(() => rmSync(root, { recursive: true }));

  /** `file` is text, or what `configOf` takes. */
  function read(file, { host = [{ description: 'node07 hfi1_0' }], ...options } = {}) {
    const folder = mkdtempSync(`${root}/`);
    const fabricConfig = `${folder}/opafm.xml`;
    writeFileSync(fabricConfig, typeof file === 'string' ? file : configOf(file));
    writeSysfs(folder, host);
    const settings = resolveSettings({ fabricConfig, virtualFabric: 'Compute', ...options }, {});
    const fabric = readFabric(settings, folder);
    const { settings: applied, standing } = applyFabric(settings, fabric);
    return { ...fabric, ...standing, ...serviceOf(applied), fabricConfig };
  }
  const compute = (fields, rest) => ({ fabrics: [{ ...COMPUTE, ...fields }], ...rest });
  const other = (fields) => ({ ...COMPUTE, Name: 'Other', PKey: '0x0002', ...fields });
  const GOLD = { Name: 'Gold', Enable: 1, BaseSL: 5 };
  const TWO_SUBNETS = {
    instances: [
      { Start: 1, Name: 'east', SubnetPrefix: '0xfe80000000000000', fabrics: [COMPUTE] },
      { Start: 1, Name: 'west', SubnetPrefix: '0xfe80000000001001', fabrics: [{ ...COMPUTE, PKey: '0x13' }] },
    ],
  };
  const NODE07 = { Name: 'Mine', NodeDesc: 'node[06-10] *' };
  const secured = (fields, groups = [NODE07]) =>
    compute({ Security: 1, Member: undefined, ...fields }, { groups });

  const RESOLVED = [
    ['no QoS and no limit', compute(), { pkey: 0x12, serviceLevel: 0, mtu: 4096, membership: 'full' }],
    ['a PKey without 0x, which is still hexadecimal', compute({ PKey: '12' }), { pkey: 0x12 }],
    ['a PKey with its membership bit', compute({ PKey: '0X8012' }), { pkey: 0x12 }],
    ['the same pkey, given as well', compute(), { pkey: 0x12 }, { pkey: 0x8012 }],
    ['a maximum MTU', compute({ MaxMTU: 2048 }), { mtu: 2048 }],
    ['a maximum MTU above the setting', compute({ MaxMTU: 10240 }), { mtu: 1024 }, { mtu: 1024 }],
    ['an unlimited MTU', compute({ MaxMTU: 'unlimited' }), { mtu: 4096, maxMtu: undefined }],
    ["the fabric's own SL", compute({ QOS: 1, BaseSL: 3 }), { serviceLevel: 3 }],
    ['an SL with QoS off', compute({ QOS: 0, BaseSL: 3 }), { serviceLevel: 0 }],
    ["a QOS group's SL", compute({ QOSGroup: 'Gold' }, { qos: [GOLD] }), { serviceLevel: 5 }],
    ['an open SL with serviceLevel', compute({ QOS: 1 }), { serviceLevel: 2 }, { serviceLevel: 2 }],
    ['no QoS, before a fabric with it', { fabrics: [COMPUTE, other({ QOS: 1 })] }, { serviceLevel: 0 }],
    [
      'no QoS, after a disabled fabric with it',
      { fabrics: [other({ QOS: 1, Enable: 0 }), COMPUTE] },
      { serviceLevel: 0 },
    ],
    ['a disabled namesake', { fabrics: [{ ...COMPUTE, Enable: 0, PKey: '0x3' }, COMPUTE] }, { pkey: 0x12 }],
    [
      "an instance's fabric on Common's groups",
      { qos: [GOLD], instances: [{ Start: 1, fabrics: [{ ...COMPUTE, QOSGroup: 'Gold' }] }] },
      { serviceLevel: 5, instances: ['fm0'] },
    ],
    ['no instance at all', compute({}, { instances: [] }), { pkey: 0x12 }],
    [
      "the instance of the host's subnet",
      TWO_SUBNETS,
      { pkey: 0x13, instances: ['west'] },
      { host: [{ description: 'n', subnet: '1001', pkeys: ['0x8013'] }] },
    ],
    ['a limited member', secured({ LimitedMember: 'All' }), { membership: 'limited' }],
    [
      'a limited member with security off',
      secured({ LimitedMember: 'All', Security: 0 }),
      { membership: 'full' },
    ],
    ['a member of both kinds', secured({ LimitedMember: 'All', Member: 'Mine' }), { membership: 'full' }],
    [
      'a full member of another fabric with the key',
      { fabrics: [...secured({ LimitedMember: 'All' }).fabrics, other({ PKey: '0x12' })] },
      { membership: 'full' },
    ],
    [
      'a host that is left out',
      secured({ Member: 'Mine' }),
      { membership: 'none' },
      { host: [{ description: 'node7 hfi1_0' }] },
    ],
    [
      'a port that lacks the key',
      compute(),
      { membership: 'none' },
      { host: [{ description: 'n', pkeys: ['0x7fff'] }] },
    ],
    ...[
      ['full', { NodeGUID: '0x0011750100000100' }],
      ['full', { SystemImageGUID: '0x11750100000200' }],
      ['full', { PortGUID: '0x0011750100000300' }],
      ['full', { NodeType: 'fi' }],
      ['full', { IncludeGroup: ['Switches', 'Nested'] }],
      [
        'limited',
        { IncludeGroup: 'Switches', PortGUID: '0x0011750100000301', NodeDesc: 'node07 hfi1_0:[2-4]' },
      ],
    ].map(([membership, group]) => [
      `a group of ${JSON.stringify(group)}`,
      secured({ Member: 'Group', LimitedMember: 'All' }, [
        NODE07,
        { Name: 'Switches', NodeType: 'SW', Select: 'SWE0' },
        { Name: 'Nested', IncludeGroup: 'Mine' },
        { Name: 'Group', ...group },
      ]),
      { membership },
    ]),
    ...[
      ['full', '0x8012'],
      ['limited', '0x0012'],
    ].map(([membership, key]) => [
      `membership that only the port's table shows (${key})`,
      secured({ Member: 'Managers', LimitedMember: 'All' }, [{ Name: 'Managers', Select: 'AllMgmtAllowed' }]),
      { membership },
      { host: [{ description: 'n', pkeys: [key] }] },
    ]),
    [
      'a rack',
      compute(
        {},
        {
          groups: [
            { Name: 'Rack1', NodeDesc: 'node[01-05]*' },
            { ...NODE07, Name: 'Rack2' },
            { Name: 'Racks', IncludeGroup: ['Rack1', 'Rack2'] },
          ],
        },
      ),
      { rack: 'Rack2' },
    ],
    [
      'a rack by rackGroups',
      compute({}, { groups: [NODE07] }),
      { rack: 'Mine' },
      { rackGroups: 'pod*,mi??' },
    ],
    ['no rack', compute({}, { groups: [NODE07] }), { rack: undefined }],
    [
      'a file with a byte order mark, CRLF, comments, CDATA and padding',
      '\ufeff' +
        configOf(compute({ PKey: '\n <!-- <PKey>3</PKey> --><![CDATA[0x12]]> ' })).replaceAll('\n', '\r\n'),
      { pkey: 0x12 },
    ],
  ];
  for (const [title, file, expected, options] of RESOLVED) {
    it(`resolves ${title}`, () => {
      const found = read(file, options);
      assert.deepEqual(Object.fromEntries(Object.keys(expected).map((key) => [key, found[key]])), expected);
    });
  }

  const OPEN_LEVEL =
    /leaves the service level of the virtual fabric Compute to the subnet manager. Set serviceLevel/;
  const REFUSED = [
    [
      'an unknown fabric',
      { fabrics: [other(), other({ Name: 'Off', Enable: 0 })] },
      /no virtual fabric Compute. Its active fabrics are: Other\.$/,
    ],
    ['no name', compute(), /needs the setting virtualFabric.*: Compute/, { virtualFabric: undefined }],
    ['no file', compute(), /virtualFabric needs fabricConfig/, { fabricConfig: undefined }],
    ['a missing file', '', /none\.xml cannot be read on .*ENOENT/, { fabricConfig: '/nowhere/none.xml' }],
    ['an endless file', '', /not a file of at most 16 MiB/, { fabricConfig: '/dev/zero' }],
    ['a disabled fabric', compute({ Enable: 0 }), /Compute disabled/],
    ['a fabric on standby', compute({ Standby: 1 }), /Compute on standby/],
    ['a fabric with no PKey', compute({ PKey: undefined }), /Compute no fixed PKey/],
    ['a fabric defined twice', compute({}, { instances: [{ fabrics: [COMPUTE] }] }), /Compute twice/],
    ['an open SL', compute({ QOS: 1 }), OPEN_LEVEL],
    [
      "a QOS group's open SL",
      compute({ QOSGroup: 'Gold' }, { qos: [{ ...GOLD, BaseSL: undefined }] }),
      OPEN_LEVEL,
    ],
    ['no QoS, after a fabric with an open SL', { fabrics: [other({ QOS: 1 }), COMPUTE] }, OPEN_LEVEL],
    [
      'no QoS, where another fabric has SL 0',
      { fabrics: [COMPUTE, other({ QOS: 1, BaseSL: 0 })] },
      OPEN_LEVEL,
    ],
    [
      'a QOS group that is not enabled',
      compute({ QOSGroup: 'Gold' }, { qos: [{ Name: 'Gold' }] }),
      /Gold, which is disabled/,
    ],
    ['an unknown QOS group', compute({ QOSGroup: 'Gold' }), /Gold, which is not defined/],
    ['another pkey', compute(), /PKey 0x0012, but pkey is 0x0003/, { pkey: 3 }],
    [
      'another serviceLevel',
      compute({ QOS: 1, BaseSL: 3 }),
      /SL 3, but serviceLevel is 0/,
      { serviceLevel: 0 },
    ],
    [
      'an instance that is not started',
      { instances: [{ Start: 1 }, { fabrics: [COMPUTE] }] },
      /only in the instance fm1, which is not started/,
    ],
    [
      'ports on subnets that disagree',
      TWO_SUBNETS,
      /0x0012 and SL 0 in east, but PKey 0x0013 and SL 0 in west. Set devices/,
      { host: [{ description: 'a' }, { description: 'b', subnet: '1001' }] },
    ],
    [
      'an unknown group',
      compute({ Member: 'Lost' }),
      /no device group Lost before the virtual fabric Compute/,
    ],
    [
      'a group that includes itself',
      compute({}, { groups: [{ Name: 'Loop', IncludeGroup: 'Loop' }] }),
      /no device group Loop before/,
    ],
    ['a bad PKey', compute({ PKey: '0x8000' }), /line 16: <PKey> must be a hexadecimal key .*, not "0x8000"/],
    ['a bad SL', compute({ BaseSL: 16 }), /<BaseSL> must be a whole number from 0 to 15/],
    ['a nameless fabric', compute({ Name: undefined }), /<VirtualFabric> has no <Name>/],
    ['a file that is cut short', configOf(compute()).slice(0, -40), /not well-formed XML: .*line \d+/],
    ['an empty file', '', /not well-formed XML/],
    ['another kind of XML', '<Topology/>', /not an opafm.xml: it begins with <Topology>/],
    ['tags nested without end', '<a>'.repeat(100_000), /not well-formed XML/],
    [
      'entities, which could read other files',
      '<!DOCTYPE Config [<!ENTITY a "b">]><Config>&a;</Config>',
      /entity isn't defined/,
    ],
  ];
  for (const [title, file, message, options] of REFUSED) {
    it(`refuses ${title}`, () => assert.throws(() => read(file, options), { code: 'ERR_CONFIG', message }));
  }

  it('gives init() its settings', async () => {
    const { fabricConfig } = read(compute({ QOS: 1, BaseSL: 3, MaxMTU: 2048 }));
    const alone = { rank: 0, size: 1, transport: 'tcp', fabricConfig };
    const comm = await init({ ...alone, virtualFabric: 'Compute' });
    await comm.close();
    assert.deepEqual(serviceOf(comm.settings), { pkey: 0x12, serviceLevel: 3, mtu: 2048, trafficClass: 0 });
    await assert.rejects(init({ ...alone, virtualFabric: 'compute' }), {
      code: 'ERR_CONFIG',
      message: /no virtual fabric compute/,
    });
  });

  it('matches node descriptions as the Fabric Manager does', () => {
    const PATTERNS = {
      'n1 hfi1_0': [['n1 hfi1_0'], ['n1', 'N1 hfi1_0', 'n1 hfi1_01']],
      'n?': [
        ['n', 'n1'],
        ['n12', 'n/'],
      ],
      'n*x': [
        ['nx', 'n1 a-b.x'],
        ['n/x', 'nxy'],
      ],
      '*Rack1*': [['Rack1', '(a) Rack12/b'], ['Rack2']],
      'n[1-12]': [
        ['n1', 'n12'],
        ['n', 'n0', 'n01', 'n13'],
      ],
      'n[06-10]': [
        ['n06', 'n10'],
        ['n6', 'n006', 'n11'],
      ],
      'n[0-4]*': [['n0', 'n4 hfi1_0'], ['n12 hfi1_0']],
      'r[1-2]n[01-02]0': [['r2n010'], ['r3n010', 'r1n01', 'r1n030']],
      'a.b:[1-2]': [['a.b'], ['axb', 'a.b:1']],
      'a:[2-4]': [[], ['a']],
      ['*a'.repeat(30) + 'b']: [[], ['a'.repeat(64)]],
    };
    for (const [pattern, [yes, no]] of Object.entries(PATTERNS)) {
      assert.deepEqual(
        [...yes, ...no].filter((name) => matchesNode(pattern, name, 1)),
        yes,
        pattern,
      );
    }
  });

  describe('in a job', () => {
    const cardsOf = (ranks) =>
      ranks.split(' ').map((rank) => {
        const [hostName, membership, rack] = rank.split(':');
        return {
          hostName,
          hostKey: hostName,
          verbs: { ports: [{ network: 'InfiniBand' }] },
          standing: { fabric: 'Compute', membership, rack },
        };
      });
    const refusal = (ranks, transport = 'auto') =>
      unreachableRanks({ virtualFabric: 'Compute', transport }, cardsOf(ranks));

    it('refuses limited members that need verbs between them', () => {
      const { code, message, ranks } = refusal('a:full b:limited b:limited c:limited');
      assert.deepEqual([code, ranks], ['ERR_CONFIG', [1, 2, 3]]);
      assert.match(message, /fabric Compute, rank 1 on b and rank 3 on c are both limited members/);
      assert.deepEqual(refusal('a:limited a:limited', 'verbs').ranks, [0, 1]);
    });

    it('refuses a host that is left out', () => {
      assert.match(refusal('a:full b:none').message, /Compute leaves out rank 1 on b/);
    });

    it('allows every job whose ranks can reach each other', () => {
      assert.equal(refusal('a:full b:limited b:limited c:full'), undefined);
      assert.equal(refusal('a:none a:none'), undefined);
      assert.equal(refusal('a:limited b:limited', 'tcp'), undefined);
    });

    it('orders the ring by rack', () => {
      assert.deepEqual(topologyOf(cardsOf('a::R1 b::R2 c::R1 d::R2 a::R1')).ring, [0, 4, 2, 1, 3]);
    });
  });
});
