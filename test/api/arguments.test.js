import assert from 'node:assert/strict';

import { init, MAX_OBJECT_BYTES, RingwireError } from 'ringwire';

import { resolveSettings } from '../../dist/lib/settings.js';
import { resultsOf, startScenario } from '../support/scenario.js';

describe('a world of one', () => {
  let comm;
  beforeEach(async () => (comm = await init()));
  afterEach(() => comm.close());

  it('has rank 0, and gives the data back', async () => {
    assert.deepEqual([comm.rank, comm.size, comm.localRank, comm.localSize], [0, 1, 0, 1]);
    assert.deepEqual(await comm.allreduce(Float32Array.of(1, 2), { op: 'avg' }), Float32Array.of(1, 2));
    assert.deepEqual(comm.allgatherSync(Buffer.from('abc')), Buffer.from('abc'));
  });

  it('times out on a receive that nothing can match', async () => {
    await assert.rejects(comm.recv(new Uint8Array(1), 0, { timeoutMs: 20 }), { code: 'ERR_TIMEOUT' });
  });

  it('refuses every call after close(), which can be repeated', async () => {
    const pending = assert.rejects(comm.recv(new Uint8Array(1), 0), { code: 'ERR_CLOSED' });
    await Promise.all([comm.close(), comm.close(), pending]);
    assert.throws(() => comm.barrierSync(), { name: 'RingwireError', code: 'ERR_CLOSED' });
    assert.throws(() => comm.alloc(Uint8Array, 1), { code: 'ERR_CLOSED' });
    await assert.rejects(comm.barrier(), RingwireError);
  });

  const floats = new Float32Array(8);
  const detached = new Float32Array(8);
  structuredClone(detached.buffer, { transfer: [detached.buffer] });
  const BAD_CALLS = [
    ['allreduce', [[1, 2]], TypeError, /typed array or a Buffer, not Array/],
    ['allreduce', [], TypeError, /not Undefined/],
    ['allreduce', [new DataView(new ArrayBuffer(4))], TypeError, /not DataView/],
    ['allreduce', [detached], TypeError, /detached/],
    ['allreduce', [floats, 'max'], TypeError, /options must be an object/],
    ['allreduce', [floats, floats], TypeError, /such as { out }/],
    ['allreduce', [floats, { opp: 'max' }], TypeError, /no option opp/],
    ['allreduce', [floats, { root: 0 }], TypeError, /no option root/],
    ['allreduce', [floats, { op: 'mean' }], TypeError, /one of sum, prod/],
    ['allreduce', [floats, { op: 'xor' }], TypeError, /xor is for integers, not float32/],
    ['allreduce', [new Int32Array(1), { op: 'avg' }], TypeError, /avg is for floats, not int32/],
    ['allreduce', [floats, { dtype: 'float16' }], TypeError, /needs a Uint16Array/],
    ['allreduce', [floats, { out: new Float64Array(8) }], TypeError, /must hold float32/],
    ['allreduce', [floats, { out: new Float32Array(7) }], RangeError, /8 elements, not 7/],
    ['allreduce', [floats.subarray(0, 4), { out: floats.subarray(3, 7) }], RangeError, /overlaps/],
    ['allreduce', [floats, { timeoutMs: -1 }], RangeError, /timeoutMs/],
    ['broadcast', [floats, { root: 1 }], RangeError, /root must be a whole number from 0 to 0/],
    ['broadcast', [floats, { root: '0' }], TypeError, /root/],
    ['allgather', [floats, { counts: [8, 8] }], RangeError, /each of 1 ranks, not 2/],
    ['allgather', [floats, { counts: [7] }], RangeError, /7 elements, as counts says for rank 0, not 8/],
    ['reduceScatter', [floats, { counts: [-8] }], RangeError, /counts/],
    ['alltoall', [floats, { sendCounts: [8] }], TypeError, /both sendCounts and recvCounts/],
    ['alltoall', [floats, { sendCounts: [8], recvCounts: [7] }], RangeError, /sends itself 8/],
    ['send', [floats, 1], RangeError, /peer/],
    ['recv', [floats, 0, { tag: 1.5 }], RangeError, /tag/],
    ['sendrecv', [floats.subarray(1), 0, floats.subarray(0, 7), 0], RangeError, /overlaps/],
    ['broadcastObject', [{ run() {} }], TypeError, /function/],
    ['split', [undefined], TypeError, /color/],
  ];
  for (const [name, args, Type, message] of BAD_CALLS) {
    it(`refuses ${name} with a ${Type.name} saying ${message.source}`, async () => {
      assert.throws(() => comm[`${name}Sync`](...args), { name: Type.name, message });
      await assert.rejects(comm[name](...args), { name: Type.name, message });
      assert.deepEqual(comm.allreduceSync(Int8Array.of(3)), Int8Array.of(3));
    });
  }

  it('notices that an array it has used before is detached', () => {
    const array = comm.allreduceSync(new Float32Array(4));
    structuredClone(array.buffer, { transfer: [array.buffer] });
    assert.throws(() => comm.allreduceSync(array), /detached/);
  });

  it('refuses an object past the limit', () => {
    assert.throws(() => comm.broadcastObjectSync(Buffer.alloc(MAX_OBJECT_BYTES)), {
      name: 'RangeError',
      message: /limit/,
    });
  });

  it('refuses a bad alloc', () => {
    assert.throws(() => comm.alloc(Array, 1), TypeError);
    assert.throws(() => comm.alloc(Float32Array, -1), RangeError);
    assert.throws(() => comm.alloc(Float64Array, 2 ** 40), /Cannot allocate/);
  });
});

describe('settings', () => {
  it('come from options, then variables, then defaults', () => {
    const environment = {
      RINGWIRE_SLICE_SIZE: ' 32K ',
      RINGWIRE_TRANSPORT: 'TCP',
      RINGWIRE_DEBUG: '',
      RINGWIRE_TIMEOUT_MS: '5',
    };
    const { sliceSize, transport, debug, timeoutMs, reproducible } = resolveSettings(
      { timeoutMs: 7 },
      environment,
    );
    assert.deepEqual([sliceSize, transport, debug, timeoutMs, reproducible], [32768, 'tcp', false, 7, false]);
  });

  for (const [options, environment, message] of [
    [{ transprot: 'tcp' }, {}, /no option transprot. Did you mean transport/],
    [{ sliceSize: 12 }, {}, /option sliceSize must be a multiple of 8/],
    [{}, { RINGWIRE_TRANSPORT: 'ib' }, /RINGWIRE_TRANSPORT must be one of auto, shm, tcp, verbs, not 'ib'/],
    [{}, { RINGWIRE_TIMEOUT_MS: '5s' }, /RINGWIRE_TIMEOUT_MS must be a whole number/],
    [{}, { RINGWIRE_REPRODUCIBLE: 'maybe' }, /true or false/],
    [{ portRange: '1000-2000' }, {}, /privileged/],
    [{ portRange: '30000-33000' }, {}, /ephemeral/],
    [{ portRange: [17000, 15000] }, {}, /range such as/],
  ]) {
    it(`refuse ${JSON.stringify({ ...options, ...environment })}`, () => {
      assert.throws(() => resolveSettings(options, environment), { code: 'ERR_CONFIG', message });
    });
  }

  it('warn of a misspelt variable, and name the nearest', async () => {
    const { stderr } = await startScenario({ ranks: 1, env: { RINGWIRE_SLICESIZE: '8' } }, () => 0).done;
    assert.match(stderr, /RINGWIRE_SLICESIZE is not a setting.*Did you mean RINGWIRE_SLICE_SIZE/);
  });

  for (const [name, value] of [
    ['sliceSize', 1024],
    ['transport', 'tcp'],
    ['reproducible', true],
    ['algorithm', 'ring'],
  ]) {
    it(`fail init() on every rank when one differs in ${name}`, async () => {
      const errors = await resultsOf(
        { ranks: 4, settings: null, input: { [name]: value } },
        (_, { failureOf, init, input }) => failureOf(() => init(process.env.PMI_RANK === '2' ? input : {})),
      );
      assert.equal(errors.length, 4);
      for (const { code, message, ranks } of errors) {
        assert.equal(code, 'ERR_CONFIG', message);
        assert.match(message, new RegExp(`disagree on the setting ${name}`));
        assert.ok(ranks.includes(2));
      }
    });
  }

  it('fail init() when the named transport cannot join all ranks', async () => {
    const errors = await resultsOf({ settings: null }, (_, { failureOf, init }) =>
      failureOf(() => init({ transport: 'shm', hostId: `host${process.env.PMI_RANK}` })),
    );
    assert.deepEqual(
      errors.map(({ code }) => code),
      ['ERR_CONFIG', 'ERR_CONFIG'],
    );
    assert.match(errors[0].message, /rank 1 on host1 shares no memory/);
  });

  it('refuse a forced algorithm that would round 16-bit floats twice', async () => {
    const results = await resultsOf(
      { ranks: 3, settings: { algorithm: 'ring' } },
      async (comm, { failureOf }) => [
        (await failureOf(() => comm.allreduce(new Uint16Array(9), { dtype: 'float16' }))).code,
        comm.allreduceSync(Int8Array.of(1))[0],
      ],
    );
    assert.deepEqual(results, Array(3).fill(['ERR_CONFIG', 3]));
  });
});
