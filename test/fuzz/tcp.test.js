import assert from 'node:assert/strict';

import { resultsOf } from '../support/scenario.js';
import { rounds, SEED } from './mutate.js';

describe('fuzzing the header of a TCP slice', () => {
  it('fails the call on the rank that reads it, and writes nothing outside its array', async () => {
    const input = { seed: SEED, rounds: rounds(120) };
    const [survived] = await resultsOf(
      { settings: null, input },
      async (_, { assert, failureOf, input, load }) => {
        // The separate files, and not the bundle, so that the link below is the one in use.
        const { init } = await load('../../dist/lib/index.js');
        const { TcpLink } = await load('../../dist/lib/transports/tcp/link.js');
        const { Header } = await load('../../dist/lib/transports/link.js');
        const { below, pick } = (await load('../fuzz/mutate.js')).createFuzzer(input.seed);
        let damage;
        const { flush } = TcpLink.prototype;
        TcpLink.prototype.flush = function () {
          if (damage && this.waiting > 0) {
            this.inbox[(this.offsetOf(this.oldest) >> 2) + this.inboxAt + damage.word] ^= damage.bits;
            // The sender goes by the same size word, and must not be led past its own array.
            if (damage.word === Header.Size) this.payloads[this.oldest] = this.outgoing;
            damage = undefined;
          }
          return flush.call(this);
        };
        // In a message's slice, another value of the other words is just another message.
        const words = [
          ['Size', 'Call', 'Shape', 'Count', 'Root', 'Digest'],
          ['Size', 'Count'],
        ];
        let [comm, round] = [await init({ transport: 'tcp', timeoutMs: 5000 }), 0];
        for (; round < input.rounds; round++) {
          const [length, message] = [pick([1, 300, 20_000]), below(2)];
          const word = pick(words[message]);
          const bits =
            1 << (word === 'Size' ? pick([0, 2, 9, 16, ...(message ? [] : [29, 30, 31])]) : below(32));
          const guarded = new Int32Array(length + 2).fill(7);
          const data = guarded.subarray(1, -1);
          const move = () =>
            message
              ? comm[comm.rank ? 'send' : 'recv'](data, 1 - comm.rank)
              : comm.broadcast(data, { root: 1 });
          await move();
          if (comm.rank === 1) damage = { word: Header[word], bits };
          const error = await failureOf(
            comm.rank === 0 ? move : () => move().then(() => comm.barrier()),
          ).catch((cause) => {
            throw new Error(`${word} ^ ${bits} of a ${message ? 'message' : 'collective'} passed`, { cause });
          });
          assert.match(
            error.code,
            /^ERR_(MISMATCH|TRANSPORT)$/,
            `${word} ^ ${bits}, ${message}: ${error.message}`,
          );
          assert.deepEqual([guarded[0], guarded.at(-1)], [7, 7]);
          comm = await comm.shrink();
        }
        return round;
      },
    );
    assert.equal(survived, input.rounds);
  });
});
