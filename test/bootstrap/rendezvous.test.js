import assert from 'node:assert/strict';
import { chmodSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';

import { runCommand, startCommand } from '../support/job.js';
import { freePort, listen, LOOPBACK } from '../support/ports.js';
import { describeTier } from '../support/tiers.js';
import { assertExchanged, assertRefused, EXCHANGE } from './expected.js';
import { valueOf } from './ranks/values.js';

/** The addresses that listen on a port, in the kernel's notation. */
function listenersOn(port) {
  const row = new RegExp(`(\\w+):${port.toString(16).padStart(4, '0')} \\w+:0000 0A`, 'gi');
  const tables = readdirSync('/proc/net').filter((name) => /^tcp6?$/.test(name));
  return tables.flatMap((name) =>
    [...readFileSync(`/proc/net/${name}`, 'utf8').matchAll(row)].map(([, at]) => at),
  );
}

describe('the environment rendezvous', () => {
  let port, folder;
  beforeEach(async () => {
    port = await freePort();
    folder = mkdtempSync(`${tmpdir()}/ringwire-`);
  });
  afterEach(() => rmSync(folder, { recursive: true }));

  function start(rank, size, env, args = []) {
    const place = { RANK: rank, WORLD_SIZE: size, MASTER_ADDR: LOOPBACK, MASTER_PORT: port };
    return startCommand([process.execPath, EXCHANGE, ...args], {
      env: { ...place, XDG_CONFIG_HOME: folder, ...env },
    });
  }
  const outcome = async (rank) => (await rank.done).reports.at(-1);
  const outcomes = (ranks) => Promise.all(ranks.map(outcome));
  async function startRankZero(size, env) {
    const rank = start(0, size, env);
    while (listenersOn(port).length === 0 && rank.child.exitCode === null) await sleep(10);
    return rank;
  }

  it('works when rank 0 starts last, on a private file that the ranks race to make', async () => {
    const early = [1, 2, 3].map((rank) => start(rank, 4, { RINGWIRE_WARN_AFTER_MS: 50 }));
    await early[0].until(({ stderr }) => stderr.includes('rank 1 is waiting for rank 0'));
    assertExchanged(await outcomes([start(0, 4), ...early]), 'rendezvous', 4);
    assert.deepEqual(readdirSync(`${folder}/ringwire`), ['secret']);
    assert.equal(statSync(`${folder}/ringwire/secret`).mode & 0o777, 0o600);

    chmodSync(`${folder}/ringwire/secret`, 0o644);
    assertRefused(await outcome(start(0, 2)), [], /other users have access.*Set RINGWIRE_SECRET/);
  });

  it('prefers a placement from the program to the variables', async () => {
    const placed = (rank) => [JSON.stringify({ rank, size: 2, address: `localhost:${port}` })];
    assertExchanged(await outcomes([0, 1].map((rank) => start(5, 9, {}, placed(rank)))), 'rendezvous', 2);
  });

  it('listens on loopback only, and outlasts junk, silence and a wrong secret', async () => {
    const first = await startRankZero(2);
    assert.deepEqual(listenersOn(port), ['0100007F']);
    const silent = connect(port, LOOPBACK).on('error', () => undefined);
    connect(port, LOOPBACK)
      .on('error', () => undefined)
      .resume()
      .end(Buffer.alloc(5000, 255));
    assertRefused(
      await outcome(start(1, 2, { RINGWIRE_SECRET: 'other' })),
      [0],
      /does not share this rank's secret/,
    );
    assertExchanged(await outcomes([first, start(1, 2)]), 'rendezvous', 2);
    silent.destroy();
  });

  it('tells every rank which ones never came', async () => {
    const ranks = [await startRankZero(6), start(2, 6, { RINGWIRE_INIT_TIMEOUT_MS: 1000 })];
    for (const report of await outcomes(ranks))
      assertRefused(report, [1, 3, 4, 5], /ranks 1, 3-5 of 6 never came/);
  });

  it('says when rank 0 never came', async () => {
    assertRefused(
      await outcome(start(1, 2, { RINGWIRE_INIT_TIMEOUT_MS: 200 })),
      [0],
      /never came: .*refused/,
    );
  });

  it('fails when two processes claim a rank', async () => {
    const ranks = [await startRankZero(3), start(1, 3), start(1, 3)];
    for (const report of await outcomes(ranks)) assertRefused(report, [1], /both claim rank 1/);
  });

  it('fails when ranks disagree on the size', async () => {
    for (const report of await outcomes([start(0, 2), start(1, 3)]))
      assertRefused(report, [1], /expects 3 ranks/);
  });

  it('stops two jobs that form on one port, before they can mix', async () => {
    const [first, second] = await outcomes([await startRankZero(2), start(0, 2)]);
    assertRefused(first, [0], /both claim rank 0/);
    assertRefused(second, [0], /is in use/);
  });

  it('sends no value in the clear', async () => {
    const first = await startRankZero(2);
    const seen = [];
    const relay = await listen(
      (near) => {
        const far = connect(port, LOOPBACK);
        near.pipe(far).pipe(near);
        for (const end of [near, far]) end.on('data', (data) => seen.push(data)).on('error', () => undefined);
      },
      port,
      '127.0.0.2',
    );
    const reports = await outcomes([first, start(1, 2, { MASTER_ADDR: '127.0.0.2' })]);
    relay.close();
    assertExchanged(reports, 'rendezvous', 2);
    const wire = Buffer.concat(seen);
    assert.ok(wire.length > 10_000);
    for (const value of [valueOf(0, 16), valueOf(1, 16), 'from 0']) assert.ok(!wire.includes(value));
  });
});

describeTier('namespaces', 'the environment rendezvous', () => {
  /** Runs a script of test/bootstrap/scenes in private namespaces. */
  async function play(scene) {
    const command = ['unshare', '--net', '--mount', 'bash', new URL(`scenes/${scene}`, import.meta.url)];
    const result = await runCommand([...command, process.execPath, EXCHANGE], {
      env: { RINGWIRE_SECRET: 'shared' },
    });
    assert.equal(result.status, 0, result.stdout + result.stderr);
    return result;
  }

  it("crosses hosts by a name that resolves late, and to 127.0.1.1 on rank 0's own", async () => {
    assertExchanged((await play('indexed-job')).reports, 'rendezvous', 3);
  });

  it("keeps two jobs apart that have torchrun's variables and neighbouring ports", async () => {
    const { allReports } = await play('two-jobs');
    for (const port of ['29500', '29501']) {
      const ofJob = allReports.map((reports) => reports.find(({ jobId }) => jobId.includes(port)));
      assertExchanged(ofJob, 'rendezvous', 2);
    }
  });
});
