import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { existsSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

import { pack } from 'msgpackr';

import { readJoinFile } from '../../dist/lib/bootstrap/join-file.js';
import { Channel, keysOf } from '../../dist/lib/bootstrap/rendezvous/channel.js';
import { RendezvousServer } from '../../dist/lib/bootstrap/rendezvous/server.js';
import { keyOf } from '../../dist/lib/control/mesh.js';
import { native } from '../../dist/lib/native/core.js';
import { dial } from '../../dist/lib/net/dial.js';
import { resolveSettings } from '../../dist/lib/settings.js';
import { useFolder } from '../recovery/elastic.js';
import { assertSucceeded } from '../support/job.js';
import { LOOPBACK } from '../support/ports.js';
import { startScenario } from '../support/scenario.js';
import { createFuzzer, rounds } from './mutate.js';

const { below, junk, mutate, warp, pick } = createFuzzer();
const enter = async (port, key) =>
  (await dial([{ host: LOOPBACK, port }], { key, silenceMs: 5000 })).connection;

function frame(body) {
  return Buffer.concat([Buffer.from(Uint32Array.of(body.length).buffer), body]);
}

/** Resolves once the listener has hung up. */
async function sendJunk(port) {
  const socket = connect(port, LOOPBACK).on('error', () => undefined);
  socket.end(junk(below(200))).resume();
  await new Promise((resolve) => socket.on('close', resolve));
}

describe('fuzzing a rank', () => {
  const folder = useFolder();

  it('with junk before the handshake, and damaged messages after it, leaves its job running', async () => {
    const [joinFile, done] = [`${folder.path}/join`, `${folder.path}/done`];
    const job = startScenario({ settings: { joinFile }, input: done }, async (comm, { fs, input, sleep }) => {
      while ((await comm.allreduce(Int8Array.of(fs.existsSync(input))))[0] === 0) await sleep(10);
      return (await (await comm.shrink()).allreduce(Int8Array.of(1)))[0];
    });
    while (!existsSync(joinFile)) await sleep(20);
    const {
      secret,
      cards: [[, card]],
    } = await readJoinFile(joinFile);
    // They are about members and communicators that the job does not have, since a member's word is believed.
    const [member, group] = [2 ** 40, 'elsewhere'];
    const decision = { members: [member], newcomers: [[member, card]], regrouped: true };
    const messages = (round) => [
      { is: 'ask', id: 1, method: 'status', params: [group] },
      { is: 'ask', id: 2, method: 'vote', params: [group, 3, decision] },
      { is: 'ask', id: 3, method: 'rollCall', params: [group, true] },
      { is: 'ask', id: 4, method: 'apply', params: [card, true] },
      { is: 'answer', id: 1, outcome: { error: { message: 'no', code: 'EIO' } } },
      { is: 'notice', notice: { is: 'lost', member: member + round, reason: 'none', ended: true } },
      {
        is: 'notice',
        notice: {
          is: 'failed',
          group: group + round,
          fault: { code: 'ERR_ABORTED', message: '', ranks: [] },
        },
      },
      { is: 'notice', notice: { is: 'decided', group: group + round, decision } },
      { is: 'state', engaged: false },
      { is: 'goodbye', statuses: [[group, { calls: [] }]] },
    ];
    for (let round = 1; round <= rounds(300); round++) {
      await sendJunk(card.loopbackPort);
      const connection = await enter(card.loopbackPort, keyOf(Buffer.from(secret, 'hex'), card));
      const link = round % 10 === 0 ? warp({ group, channel: 0, settings: {} }) : undefined;
      await connection.send({ member: 2 * member + round, link });
      // This one would cut off every rank that passed it on.
      if (round === 1) await connection.send({ is: 'notice', notice: { is: 'decided', group } });
      const message = pick(messages(round));
      const sending = connection.write(
        pick([
          () => frame(pack(warp(message))),
          () => frame(pack(warp(message))),
          () => frame(mutate(pack(message))),
          () => junk(9),
        ])(),
      );
      await Promise.race([sending.then(() => connection.read(2 ** 20)).catch(() => undefined), sleep(2)]);
      connection.close();
    }
    writeFileSync(done, '');
    assert.deepEqual(assertSucceeded(await job.done).reports, [2, 2]);
  });
});

describe('fuzzing the rendezvous', () => {
  it('with junk changes nothing, and a rank that goes wrong ends it with ERR_BOOTSTRAP', async () => {
    const requests = [
      { op: 'put', name: 'card', value: junk(9) },
      { op: 'get', rank: 0, name: 'card' },
      { op: 'fence', timeoutMs: 5000 },
      { op: 'abort', reason: 'none' },
    ];
    for (let round = 0; round < rounds(100); round++) {
      const [socket, keys] = [
        native.bind(LOOPBACK, 0, false),
        keysOf(randomBytes(16).toString('hex'), 'fuzz'),
      ];
      const port = native.localPort(socket);
      const server = new RendezvousServer(socket, 2, keys, resolveSettings({}, {}));
      await sendJunk(port);
      const connection = await enter(port, keys.handshake);
      const channel = new Channel(connection, keys);
      channel.send({ op: 'hello', rank: 1, size: 2, host: 'here' });
      assert.deepEqual(await channel.receive(), {});
      if (below(2)) channel.send(warp(pick(requests)));
      else await connection.write(frame(mutate(pack(junk(60)))));
      await channel.close();
      assert.equal((await server.ended).code, 'ERR_BOOTSTRAP');
    }
  });
});
