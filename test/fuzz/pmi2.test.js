import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import { setImmediate as turn } from 'node:timers/promises';

import { PmiServer } from '../../dist/launch/run/pmi-server.js';
import { createFuzzer, rounds } from './mutate.js';

const { below, mutate } = createFuzzer();
const frames = (...bodies) => bodies.map((body) => String(body.length).padEnd(6) + body).join('');

describe('fuzzing PMI-2', () => {
  const GREETING = 'cmd=init pmi_version=2 pmi_subversion=0\n';

  it('the server answers damaged commands the same however they are cut up, and goes on serving others', async () => {
    async function answers(server, bytes, pieceBytes) {
      let answered = '';
      const socket = new Duplex({
        read() {},
        write: (chunk, _, next) => ((answered += chunk.toString('latin1')), next()),
      });
      server.serve(0, socket);
      await turn();
      for (let at = 0; at < bytes.length; at += pieceBytes) socket.push(bytes.subarray(at, at + pieceBytes));
      await turn();
      return answered;
    }
    const commands =
      GREETING +
      frames('cmd=fullinit;', 'cmd=kvs-put;key=a;value=b;;c;', 'cmd=kvs-fence;', 'cmd=kvs-get;key=a;');
    for (let round = 0; round < rounds(1000); round++) {
      const [bytes, [one, other]] = [
        mutate(Buffer.from(commands)),
        [0, 1].map(() => new PmiServer('job', 1, () => undefined)),
      ];
      assert.equal(await answers(one, bytes, 1 + below(9)), await answers(other, bytes, bytes.length));
      assert.match(await answers(one, Buffer.from(commands), 999), /found=TRUE;value=b;;c;$/);
    }
  });

  it('the client reads damaged replies as the protocol says', async () => {
    const replies = Buffer.from(
      `cmd=response_to_init rc=0\n${frames('cmd=a;value=b;;c;rc=0;', 'cmd=d;rc=0;')}`,
    );
    /** How many replies are whole, and what follows them. */
    function expected(bytes) {
      let [at, count] = [bytes.indexOf('\n') + 1, 1];
      if (at === 0) return [0, 'EPIPE'];
      for (; at + 6 <= bytes.length; count++) {
        const digits = bytes.toString('latin1', at, at + 6);
        if (!/^[ \d]+$/.test(digits) || !parseInt(digits)) return [count, 'EPROTO'];
        if ((at += 6 + parseInt(digits)) > bytes.length) break;
      }
      return [count, 'EPIPE'];
    }
    const script = `
      const { pmi2 } = await import('${new URL('../../dist/lib/native/pmi2.js', import.meta.url)}');
      console.log(JSON.stringify(Array.from({ length: Number(process.argv[1]) }, (_, index) => {
        const client = pmi2.pmi2Open(3 + index);
        let count = 0;
        try {
          for (;;) if (pmi2.pmi2Reply(client)) count++;
        } catch ({ code }) {
          return [count, code];
        }
      })));`;
    for (let batch = 0; batch < rounds(1); batch++) {
      const streams = Array.from({ length: 400 }, () => mutate(replies));
      const stdio = ['ignore', 'pipe', 'inherit', ...streams.map(() => 'pipe')];
      const child = spawn(process.execPath, ['--input-type=module', '-e', script, String(streams.length)], {
        stdio,
      });
      streams.forEach((bytes, index) => child.stdio[3 + index].on('error', () => undefined).end(bytes));
      const [output] = await Promise.all([text(child.stdout), once(child, 'exit')]);
      assert.deepEqual(JSON.parse(output), streams.map(expected));
    }
  });
});
