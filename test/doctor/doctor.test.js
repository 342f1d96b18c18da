import assert from 'node:assert/strict';
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';

import { fixture } from '../bench/support.js';
import { COMPUTE, configOf, writeSysfs } from '../fabric/files.js';
import { createHosts } from '../support/hosts.js';
import { assertSucceeded, CLI, ROOT, runCommand, runJob } from '../support/job.js';
import { freePort } from '../support/ports.js';
import { describeTier } from '../support/tiers.js';

const DOCTOR = [process.execPath, CLI, 'doctor'];

describe('ringwire doctor', () => {
  let folder, fabric;
  before(() => {
    folder = mkdtempSync(`${tmpdir()}/ringwire-doctor-`);
    const fabrics = [
      { ...COMPUTE, QOS: 1, BaseSL: 3, MaxMTU: 2048, Security: 1, Member: undefined, LimitedMember: 'All' },
    ];
    writeFileSync(
      `${folder}/opafm.xml`,
      configOf({ fabrics, groups: [{ Name: 'Rack7', NodeDesc: 'n[1-9] *' }] }),
    );
    fabric = { RINGWIRE_FABRIC_CONFIG: `${folder}/opafm.xml`, RINGWIRE_VIRTUAL_FABRIC: 'Compute' };
  });
  after(() => rmSync(folder, { recursive: true }));

  it('reports the host, and where each setting comes from', async () => {
    const env = {
      ...fabric,
      RINGWIRE_SLICE_SIZE: '4K',
      RINGWIRE_TRANSPORT: 'tcp',
      RINGWIRE_SECRET: 'never shown',
      RINGWIRE_TUNING: fixture('tuning-v1.json'),
    };
    const { stdout } = await runCommand(['sh', '-c', 'ulimit -n 900; exec "$@"', 'sh', ...DOCTOR], { env });
    for (const line of [
      /Launcher +no launcher/,
      /Addons +core built/,
      /Fabric +Compute \(fm0\): PKey 0x0012, SL 3, maximum MTU 2048/,
      /descriptors 900/,
      /lo 127\.0\.0\.1\/8 \(not offered/,
      /sliceSize=4096 \(from RINGWIRE_SLICE_SIZE\)/,
      /mtu=2048 \(from fabricConfig\)/,
      /tuning=".*tuning-v1.json: 1 row for 2 ranks on one host, [^{]*, digest \w+" \(from RINGWIRE_TUNING\)/,
      /Defaults .*reproducible=false/,
    ])
      assert.match(stdout, line);
    assert.doesNotMatch(stdout, /never shown/);
  });

  it('lists every problem at once, each with its fix', async () => {
    const env = {
      ...{ ...fabric, RINGWIRE_VIRTUAL_FABRIC: 'Lost', RINGWIRE_INTERFACES: 'none9', WORLD_SIZE: '2' },
      ...{ RINGWIRE_MTU: '3', RINGWIRE_PORT_RANGE: '80-90', RINGWIRE_TRANSPROT: 'tcp' },
    };
    const { status, stdout } = await runCommand([...DOCTOR, '--json'], { env });
    const { ok, problems } = JSON.parse(stdout);
    assert.deepEqual([status, ok], [1, false]);
    const listed = problems.map(({ severity, what, fix }) => `${severity}: ${what} -> ${fix}`).join('\n');
    for (const problem of [
      /error: RANK is not set.* -> \w+/,
      /error: RINGWIRE_MTU must be .* -> Correct it/,
      /error: RINGWIRE_PORT_RANGE must be /,
      /error: .* no virtual fabric Lost\. -> Its active fabrics are: Compute/,
      /error: .*\(none9\) matches nothing.* -> Name one/,
      /warning: RINGWIRE_TRANSPROT is not a setting.* -> .*RINGWIRE_TRANSPORT/,
    ])
      assert.match(listed, problem);
  });

  it('runs where the addon was not built', async () => {
    for (const name of ['dist', 'package.json'])
      cpSync(ROOT + name, `${folder}/${name}`, { recursive: true });
    symlinkSync(`${ROOT}node_modules`, `${folder}/node_modules`);
    const { status, stdout } = await runCommand([process.execPath, `${folder}/dist/launch/cli.js`, 'doctor']);
    assert.equal(status, 1);
    assert.match(stdout, /The core addon is not built\.\n +Fix: .*npm rebuild ringwire/);
  });

  it('prints one report for a job, and keeps off the files of the real one', async () => {
    const env = { RINGWIRE_JOIN_FILE: `${folder}/join`, RINGWIRE_TRACE: `${folder}/trace` };
    writeFileSync(env.RINGWIRE_JOIN_FILE, 'of the real job');
    const before = readdirSync(folder);
    const { stdout } = assertSucceeded(await runJob(CLI, { ranks: 3, args: ['doctor'], env }));
    assert.deepEqual(
      [readdirSync(folder), readFileSync(env.RINGWIRE_JOIN_FILE, 'utf8')],
      [before, 'of the real job'],
    );
    assert.match(stdout, /joinFile=.* \(from RINGWIRE_JOIN_FILE\)/);
    assert.equal(stdout.match(/Launcher +ringwire run/g).length, 1);
    assert.match(stdout, /Job of 3 ranks on 1 host\n/);
    assert.match(stdout, /\(rank 0\) .*\(rank 1\) +shm +[\d.]+ us +[\d.]+ [MG]B\/s +[\d.]+ [MG]B\/s/);
  });

  it('reports a job that does not form', async () => {
    const env = { RANK: 0, WORLD_SIZE: 3, MASTER_ADDR: '127.0.0.1', MASTER_PORT: await freePort() };
    const settings = { RINGWIRE_SECRET: 'a secret for this test alone', RINGWIRE_INIT_TIMEOUT_MS: 200 };
    const { status, stdout } = await runCommand([...DOCTOR, '--json'], { env: { ...env, ...settings } });
    assert.equal(status, 1);
    assert.match(JSON.parse(stdout).problems[0].what, /ranks 1-2/);
  });

  describeTier('namespaces', 'on several hosts', () => {
    let cluster;
    before(async () => (cluster = await createHosts(3)));
    after(() => cluster.close());

    it('shows RDMA ports, the choice among them and their errors (modelled in sysfs)', async () => {
      const [host] = cluster.hosts;
      writeSysfs(folder, [
        { description: 'n4 hfi1_0', pkeys: ['0x0012'] },
        { description: 'n4 hfi1_1', pkeys: ['0x7fff'] },
      ]);
      const counters = '/sys/class/infiniband/hfi1_0/ports/1/counters';
      host.sh(`mount --bind ${folder}/class /sys/class; mkdir ${counters}; echo 5 >${counters}/symbol_error`);
      const { stdout } = await host
        .start(DOCTOR, { env: fabric })
        .done.finally(() => host.sh('umount /sys/class'));
      for (const line of [
        /hfi1_0:1: ACTIVE, InfiniBand.* chosen \(InfiniBand, GID 0, PKey 0x0012\)\n +GID 0: fe80::11:7501:0:300/,
        /hfi1_1:1: .*not used: hfi1_1:1 is not in partition 0x0012/,
        /hfi1_0:1 "n4 hfi1_0": membership limited, rack Rack7/,
        /warning +hfi1_0:1 is a limited member of Compute/,
        /warning +hfi1_0:1 has counted errors: symbol_error 5\.\n +Fix: .*cable/,
        /warning +Verbs cannot be used: .*\n +Fix: Install /,
      ])
        assert.match(stdout, line);
    });

    it('finds the host whose cable is throttled', async () => {
      cluster.hosts[2].sh('tc qdisc add dev eth0 root tbf rate 16mbit burst 8k latency 200ms');
      const options = { ranks: 4, args: ['doctor', '--json'], env: cluster.place([0, 0, 1, 2]) };
      const { ranks, hosts, links, problems } = JSON.parse(
        assertSucceeded(await runJob(CLI, options)).stdout,
      );
      assert.deepEqual(
        [ranks, hosts.map(({ interfaces }) => interfaces[0].address)],
        [4, ['10.1.0.1', '10.1.0.2', '10.1.0.3']],
      );
      assert.deepEqual(links.map((link) => `${link.hosts} ${link.transport}`).sort(), [
        'host0,host0 shm',
        'host0,host1 tcp',
        'host0,host2 tcp',
        'host1,host2 tcp',
      ]);
      for (const { slow, bytesPerSecond } of links.filter((link) => link.hosts[1] === 'host2')) {
        assert.ok(slow);
        assert.ok(bytesPerSecond[1] < 2.5e6 && bytesPerSecond[0] > bytesPerSecond[1], String(bytesPerSecond));
      }
      for (const other of ['host0', 'host1'])
        assert.ok(
          problems.some(
            ({ what }) => what.includes(`${other} and host2 is slow`) && what.includes('from host2'),
          ),
        );
    });
  });
});
