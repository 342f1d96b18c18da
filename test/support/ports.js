import { once } from 'node:events';
import { createServer } from 'node:net';

export const LOOPBACK = '127.0.0.1';

export async function listen(onConnection, port = 0, host = LOOPBACK) {
  const server = createServer(onConnection).listen(port, host);
  await once(server, 'listening');
  return server;
}

export async function freePort() {
  const server = await listen();
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}
