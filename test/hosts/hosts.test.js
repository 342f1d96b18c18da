import assert from 'node:assert/strict';

import { createHosts } from '../support/hosts.js';
import { resultsOf, runScenario } from '../support/scenario.js';
import { describeTier } from '../support/tiers.js';

const MiB = 2 ** 20;

async function reduce(comm, { assert }) {
  const data = await comm.allreduce(new Int32Array(2 ** 18).fill(comm.rank + 1));
  assert.deepEqual([...new Set(data)], [(comm.size * (comm.size + 1)) / 2]);
}

/** Each TCP listener of the rank's host, with its backlog. */
async function listListeners(comm, { load }) {
  const { execSync } = await load('node:child_process');
  await comm.allreduce(new Int32Array(1));
  const rows = String(execSync('ss --listening --tcp --udp --numeric --no-header')).trim().split('\n');
  await comm.barrier();
  return rows
    .map((row) => row.split(/\s+/))
    .map(([, , , backlog, address]) => ({ address, backlog: Number(backlog) }));
}

describeTier('namespaces', 'several hosts', () => {
  let cluster;
  afterEach(() => cluster.close());
  const on = (hostOfRank, settings, env) => ({
    ranks: hostOfRank.length,
    env: { ...cluster.place(hostOfRank), ...env },
    settings,
  });

  /** Runs a reduction on two hosts, and returns the interfaces that carried it. */
  async function carriers(names, settings) {
    const sent = () => names.map((name) => cluster.hosts[0].traffic(name).sent);
    const before = sent();
    await resultsOf(on([0, 1], settings), reduce);
    return names.filter((_, i) => sent()[i] - before[i] >= MiB);
  }
  const TWO_NETWORKS = { networks: { eth0: (n) => [`10.1.0.${n}/24`], ib0: (n) => [`10.2.0.${n}/24`] } };

  it('use shared memory within a host, and cross the network once per host', async () => {
    cluster = await createHosts(3);
    const hostOfRank = [0, 1, 2, 0, 1, 2];
    const results = await resultsOf(on(hostOfRank), async (comm, { assert, fs, init }) => {
      const data = new Int32Array(3 * 2 ** 20);
      const counters = () => /eth0: *(.*)/.exec(fs.readFileSync('/proc/self/net/dev', 'utf8'))[1].split(/ +/);
      /** In units of the array. */
      async function crossings(call, expected) {
        const before = counters();
        await comm.barrier();
        await call(data.fill(comm.rank + 1));
        await comm.barrier();
        const [received, sent] = [0, 8].map(
          (column) => (counters()[column] - before[column]) / data.byteLength,
        );
        await comm.barrier();
        assert.ok(data.every((value) => value === expected));
        return { received, sent };
      }
      const flat = await init({ algorithm: 'ring' });
      return {
        hosts: comm.hostOf(comm.rank) + `:${comm.localRank}/${comm.localSize}`,
        transports: [0, 1, 2, 3, 4, 5].map((peer) => comm.transportTo(peer)),
        allreduce: await crossings((array) => comm.allreduce(array), 21),
        broadcast: await crossings((array) => comm.broadcast(array, { root: 4 }), 5),
        ring: await crossings((array) => flat.allreduce(array), 21),
        used: comm.stats().links,
      };
    });
    // Headers and acknowledgements come on top.
    const assertAbout = (found, least) =>
      assert.ok(found >= least && found < least + 0.15, `${found} for ${least}`);
    for (const [rank, { hosts, transports, allreduce, broadcast, ring, used }] of results.entries()) {
      const host = hostOfRank[rank];
      assert.equal(hosts, `host${host}:${Math.floor(rank / 3)}/2`);
      assert.deepEqual(
        transports,
        hostOfRank.map((other) => (other === host ? 'shm' : 'tcp')),
      );
      for (const { peer, transport } of used) assert.equal(transport, transports[peer]);
      // 2 (n - 1) / n, where n is 3 hosts instead of 6 ranks.
      assertAbout(allreduce.sent, 4 / 3);
      assertAbout(ring.sent, 10 / 6);
      assertAbout(broadcast.received, host === hostOfRank[4] ? 0 : 1);
    }
  });

  it('work with IPv6 alone', async () => {
    cluster = await createHosts(2, { networks: { eth0: (n) => [`fd00:1::${n}/64`] } });
    assert.deepEqual(await carriers(['eth0']), ['eth0']);
  });

  it('prefer the fabric, unless interfaces names another', async () => {
    cluster = await createHosts(2, TWO_NETWORKS);
    assert.deepEqual(await carriers(['eth0', 'ib0']), ['ib0']);
    assert.deepEqual(await carriers(['eth0', 'ib0'], { interfaces: '10.1.0.0/24' }), ['eth0']);
  });

  it('pass over a network that loses everything', async () => {
    cluster = await createHosts(2, TWO_NETWORKS);
    cluster.switches.sh('ip link set ib0-1 nomaster');
    assert.deepEqual(await carriers(['eth0', 'ib0']), ['eth0']);
  });

  it('say which hosts cannot reach each other, or lack the interface', async () => {
    cluster = await createHosts(2);
    const failures = async (interfaces) => {
      const options = {
        ...on([0, 1], null, { RINGWIRE_INTERFACES: interfaces }),
        flags: ['--grace-ms', 500],
      };
      return (await runScenario(options, (_, { init }) => init())).stderr;
    };
    assert.match(
      await failures('docker0'),
      /Rank 1 on host1 cannot reach rank 0 on host0: it has no address.*interfaces/,
    );
    assert.match(
      await failures('ib*'),
      /interfaces \(ib\*\) matches nothing on host\d, which has .*eth0 \(10\.1\.0\.\d\)/,
    );
  });

  it('keep to portRange and listenBacklog, also right after another job', async () => {
    cluster = await createHosts(2);
    for (const listenBacklog of [7, 1]) {
      const [listeners] = await resultsOf(
        on([0, 0, 1], { portRange: '15000-15001', listenBacklog }),
        listListeners,
      );
      const outward = listeners
        .map(({ address }) => address)
        .filter((address) => !address.startsWith('127.0.0.1:'));
      assert.deepEqual(outward.sort(), ['*:15000', '*:15001']);
      assert.deepEqual(
        listeners.map(({ backlog }) => backlog),
        Array(4).fill(listenBacklog),
      );
    }
    const options = { ...on([0, 0, 1], { portRange: '15000-15000' }), flags: [] };
    assert.match(
      (await runScenario(options, reduce)).stderr,
      /Every port of portRange 15000-15000 is in use on host0/,
    );
  });

  it('listen only on loopback for a job on one host', async () => {
    cluster = await createHosts(1);
    const [listeners] = await resultsOf(on([0, 0], { transport: 'tcp' }), listListeners);
    assert.deepEqual(
      listeners.map(({ address }) => address.split(':')[0]),
      ['127.0.0.1', '127.0.0.1'],
    );
  });

  it('log each choice with RINGWIRE_DEBUG', async () => {
    cluster = await createHosts(2);
    const { stderr } = await runScenario(on([0, 1], {}, { RINGWIRE_DEBUG: '1' }), reduce);
    for (const choice of [
      /launcher: .*"ringwire run"/,
      /rank 1 of 2, by PMI-2 .*"addresses":\[\{"name":"eth0","address":"10\.1\.0\.2".*"verbs":/,
      /rank 1 reached rank 0 at 10\.1\.0\.1 port \d+/,
      /rank 1 of 2 \(0 of 1 on host1\): tcp to 1 peers/,
      /opened a tcp link to rank 0 on host0/,
    ])
      assert.match(stderr, choice);
  });
});
