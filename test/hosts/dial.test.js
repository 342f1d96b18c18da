import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';

import { native } from '../../dist/lib/native/core.js';
import { dial } from '../../dist/lib/net/dial.js';
import { Listener } from '../../dist/lib/net/listener.js';

describe('dialling a peer with several addresses', () => {
  const key = new Uint8Array(32);
  let listeners, sockets, addresses;
  const serve = (index, onConnection = () => undefined) =>
    listeners.push(
      new Listener(sockets[index], {
        unix: false,
        backlog: 4,
        key,
        onConnection: (connection) => (connection.close(), onConnection()),
      }),
    );
  async function reach() {
    const { connection, address } = await dial(addresses, { key, silenceMs: 20_000 });
    connection.close();
    return addresses.indexOf(address);
  }

  beforeEach(() => {
    listeners = [];
    sockets = [0, 1].map(() => native.bind('127.0.0.1', 0, false));
    addresses = sockets.map((socket) => ({ host: '127.0.0.1', port: native.localPort(socket) }));
  });
  afterEach(() => listeners.forEach((listener) => listener.close()));

  it('waits for the better one once its host has answered', async () => {
    native.listen(sockets[0], 4);
    serve(1);
    const [reached] = await Promise.all([reach(), sleep(400).then(() => serve(0))]);
    assert.equal(reached, 0);
  });

  it('goes back to a better one that began to listen meanwhile', async () => {
    serve(1, () => serve(0));
    assert.equal(await reach(), 0);
  });

  it('takes the next where the better one keeps refusing', async () => {
    serve(1);
    assert.equal(await reach(), 1);
    native.release(sockets[0]);
  });
});
