import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { text } from 'node:stream/consumers';

import { joinValue, keyOf, splitValue, toHex } from '../../dist/lib/bootstrap/pmi-encoding.js';
import { reportsOf, runCommand } from '../support/job.js';
import { assertExchanged, assertRefused, EXCHANGE } from './expected.js';
import { LENGTHS, valueOf } from './ranks/values.js';

const RANK_0_OF_2 = { PMI_RANK: '0', PMI_SIZE: '2' };

/** Returns the error of a rank whose launcher misbehaves as `serve` does. */
async function errorUnder(serve) {
  const env = { ...RANK_0_OF_2, PMI_FD: '3', RINGWIRE_INIT_TIMEOUT_MS: '1000' };
  const rank = spawn(process.execPath, [EXCHANGE], { env, stdio: ['ignore', 'pipe', 'ignore', 'pipe'] });
  rank.stdio[3].on('error', () => undefined).once('data', () => serve(rank.stdio[3]));
  return JSON.parse(/\{.*/.exec(await text(rank.stdout))[0]).value;
}

describe('PMI-2', () => {
  it('follows the convention for keys and hex', () => {
    assert.equal(keyOf(3, 'card'), 'ofi-3-card');
    assert.equal(toHex(Buffer.of(0x1f, 0xa0)), 'f10a');
  });

  it('splits values well below the limit, and joins them again', async () => {
    for (const length of LENGTHS) {
      const pieces = splitValue(valueOf(0, length));
      for (const piece of pieces) assert.match(piece, /^[0-9a-f]{2,512}$/);
      assert.deepEqual(await joinValue(async (piece) => pieces[piece]), valueOf(0, length));
    }
  });

  it('exchanges values under ringwire run', async () => {
    assertExchanged(await reportsOf(EXCHANGE, { ranks: 3 }), 'PMI-2', 3);
  });

  it('is not used where there is no launcher', async () => {
    assert.deepEqual((await runCommand([process.execPath, EXCHANGE])).reports, ['alone']);
  });

  for (const [fd, what] of Object.entries({ 900: 'closed', 3: "now one of Node's own" })) {
    it(`gives the remedy when PMI_FD is ${what}`, async () => {
      const { reports } = await runCommand([process.execPath, EXCHANGE], {
        env: { ...RANK_0_OF_2, PMI_FD: fd },
      });
      assertRefused(reports[0], [0], /rank 0 of 2 .* Wrappers such as npx/);
    });
  }

  const GREETING = 'cmd=response_to_init pmi_version=2 pmi_subversion=0 rc=0\n';
  for (const [what, serve, message] of [
    ['is silent', () => undefined, /Waited 1 s for the PMI-2 greeting/],
    ['hangs up', (socket) => socket.destroy(), /closed the connection/],
    ['has only PMI-1', (socket) => socket.write(GREETING.replace('2', '1')), /does not speak version 2/],
    ['sends a bad length', (socket) => socket.write(`${GREETING}-1    x`), /Protocol error/],
  ]) {
    it(`fails when the launcher ${what}`, async () => assertRefused(await errorUnder(serve), [], message));
  }
});
