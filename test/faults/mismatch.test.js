import assert from 'node:assert/strict';

import { resultsOf } from '../support/scenario.js';

/** What most ranks call, what rank 1 calls, and what the message must show. */
const MISMATCHES = {
  collective: [
    'allreduce(f32(8))',
    'broadcast(f32(8))',
    /allreduce\(8 float32/,
    /broadcast\(8 float32, root 0/,
  ],
  count: ['allreduce(f32(8))', 'allreduce(f32(9))', /8 float32/, /9 float32/],
  algorithm: ['allreduce(f32(1e6))', 'allreduce(f32(2))', /1000000 float32/, /by recursive-doubling/],
  emptiness: ['allreduce(f32(1e5))', 'allreduce(f32(0))', /100000 float32/, /\(0 float32/],
  type: ['allreduce(f32(8))', 'allreduce(new Int32Array(8))', /float32/, /int32/],
  op: ['allreduce(f32(8))', "allreduce(f32(8), { op: 'max' })", /op sum/, /op max/],
  'root, each waiting for the other': [
    'broadcast(f32(8), { root: 1 })',
    'broadcast(f32(8))',
    /root 1/,
    /root 0/,
  ],
  'root, both only sending': ['broadcast(f32(8))', 'broadcast(f32(8), { root: 1 })', /root 0/, /root 1/],
  counts: [
    'allgather(f32(2), { counts: [2, 2, 2, 2] })',
    'allgather(f32(2), { counts: [1, 2, 3, 2] })',
    /2 float32 a rank/,
    /counts #/,
  ],
  'pair counts': [
    'alltoall(f32(4), { sendCounts: [1, 1, 1, 1], recvCounts: [1, 1, 1, 1] })',
    'alltoall(f32(4), { sendCounts: [1, 1, 1, 1], recvCounts: [1, 1, 2, 1] })',
    /expecting 2 elements from rank 2/,
    /sending 1/,
  ],
  'a split': ['allgather(new Float64Array(2))', 'split(0)', /allgather/, /split\(\)/],
  'a refusal': [
    'allreduce(f32(8))',
    'allreduce([]).catch(() => 0)',
    /allreduce\(8/,
    /refused for its arguments/,
  ],
};

for (const transport of ['shm', 'tcp']) {
  describe(`a mismatch over ${transport}`, () => {
    let errors;
    before(async () => {
      const input = Object.values(MISMATCHES).map((calls) => calls.slice(0, 2));
      errors = await resultsOf(
        { ranks: 4, settings: { transport }, input },
        async (world, { failureOf, input }) => {
          const errors = [];
          for (const calls of input) {
            const comm = await world.split(0);
            const call = new Function('comm', 'f32', `return comm.${calls[Number(comm.rank === 1)]}`);
            const error = await failureOf(async () => {
              await call(comm, (length) => new Float32Array(length));
              // A rank that only sent learns of it later.
              await comm.barrier();
            });
            errors.push(error);
            await comm.close();
          }
          return errors;
        },
      );
    });

    Object.entries(MISMATCHES).forEach(([name, [, , ...patterns]], index) => {
      it(`of ${name} fails every rank, and shows both calls`, () => {
        assert.equal(errors.length, 4);
        for (const { code, message, ranks } of errors.map((list) => list[index])) {
          assert.equal(code, 'ERR_MISMATCH', message);
          assert.ok(ranks.includes(1), message);
          for (const pattern of patterns) assert.match(message, pattern);
        }
      });
    });

    it('of lengths fails a message, short or long', async () => {
      const results = await resultsOf({ settings: { transport } }, async (world, { failureOf }) => {
        const messages = [];
        for (const length of [4, 1e6]) {
          const comm = await world.split(0);
          const error = await failureOf(async () => {
            await (comm.rank ? comm.recv(new Int8Array(length + 1), 0) : comm.send(new Int8Array(length), 1));
            await comm.barrier();
          });
          messages.push(`${error.code} ${error.message}`);
        }
        return messages;
      });
      for (const [short, long] of results) {
        assert.match(short, /^ERR_MISMATCH.*send\(4 int8.*recv\(5 int8/);
        assert.match(long, /^ERR_MISMATCH.*send\(1000000 int8.*recv\(1000001 int8/);
      }
    });
  });
}

describe('a collective that every rank refuses', () => {
  it('leaves the communicator working', async () => {
    const sums = await resultsOf({ ranks: 3 }, (comm, { assert }) => {
      assert.throws(() => comm.reduceScatterSync(new Int8Array(4)), /3 ranks cannot share equally/);
      return comm.allreduceSync(Int8Array.of(1))[0];
    });
    assert.deepEqual(sums, [3, 3, 3]);
  });
});
