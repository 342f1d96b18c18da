// Connects, without the job's secret, to every listener of the test host that it runs on, and reports what came of it.
import { execSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';

import { native } from '../../dist/lib/native/core.js';
import { Connection, isUnix } from '../../dist/lib/net/connection.js';
import { enter } from '../../dist/lib/net/handshake.js';
import { report } from '../support/report.js';

const [ownAddress, silentCount] = process.argv.slice(2);

const listeners = String(execSync('ss --listening --tcp --unix --numeric --no-header'))
  .trim()
  .split('\n')
  .map((row) => row.split(/\s+/)[4].split(':'))
  .map(([host, port = 0]) => ({ host: host === '*' ? ownAddress : host, port: Number(port) }));

async function connect(address) {
  const connection = new Connection(native.connect(address.host, address.port), isUnix(address));
  await connection.established();
  return connection;
}

/** Resolves when the listener hangs up, to the bytes that it had sent. */
async function bytesUntilDropped(connection) {
  let bytes = 0;
  while (await connection.read(32).catch(() => undefined)) bytes += 32;
  connection.close();
  return bytes;
}

const outcomes = [];
const waiting = [];
for (const address of listeners) {
  const impostor = await connect(address);
  const wrongSecret = await enter(impostor, randomBytes(32)).then(
    () => 'admitted',
    (error) => error.code,
  );
  await bytesUntilDropped(impostor);

  let mostBytes = 0;
  for (const junk of [
    Buffer.alloc(2 ** 24, 0xff),
    ...Array.from({ length: 50 }, () => randomBytes(2 ** 16)),
  ]) {
    const connection = await connect(address);
    await connection.write(junk).catch(() => undefined);
    mostBytes = Math.max(mostBytes, await bytesUntilDropped(connection));
  }
  outcomes.push({ wrongSecret, mostBytes });

  for (let count = 0; count < silentCount; count++) {
    const connection = await connect(address);
    await connection.read(32);
    if (count % 2) await connection.write(Buffer.from('GET / HTTP/1.1\r\n\r\n'));
    waiting.push(bytesUntilDropped(connection));
  }
}
report(outcomes);
report({ dropped: (await Promise.all(waiting)).filter((bytes) => bytes === 0).length });
