import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';

import { OPERATION_NAMES } from '../../dist/launch/bench/operations.js';
import { Stopwatch } from '../../dist/launch/bench/timing.js';
import { assertSucceeded, CLI, runCommand, startCommand } from '../support/job.js';
import { describeTier } from '../support/tiers.js';
import { bench, preload, readJson, useScratch } from './support.js';

const distinct = (results, field) => [...new Set(results.map((result) => result[field]))];
const rowsOf = (stdout) =>
  stdout
    .split('\n')
    .filter((line) => /^ +\d/.test(line))
    .map((line) => line.trim().split(/ +/));

describe('ringwire bench', () => {
  const scratch = useScratch();

  async function resultsOf(words, options) {
    assertSucceeded(await bench(`${words} -J`, [scratch('run.json')], options));
    const { results } = readJson(scratch('run.json'));
    assert.deepEqual(distinct(results, 'wrong'), [0]);
    return results;
  }

  it("prints nccl-tests' columns, and saves the same as JSON and CSV", async () => {
    const files = ['-J', scratch('run.json'), '--csv', scratch('run.csv')];
    const { stdout, stderr } = assertSucceeded(
      await bench('all_reduce --ranks 3 -b 1K -e 16K -f 4 -n 7 -w 2 -d double', files),
    );
    const { format, version, setup, results } = readJson(scratch('run.json'));
    assert.deepEqual([format, version, setup.ranks, setup.hosts], ['ringwire-bench', 1, 3, 1]);
    assert.match(
      stdout,
      /size +count +type +redop +root( +time +algbw +busbw +#wrong){2}( +p50 +p99 +slowest){2}\n/,
    );
    assert.match(stdout, /Out of bounds values : 0 OK/);
    assert.ok(!`${stdout}${stderr}`.includes('\x1b'), 'progress is for terminals');
    const rows = rowsOf(stdout);
    assert.deepEqual(
      rows.map((row) => row.slice(0, 5).join(' ')),
      ['1024 128', '4096 512', '16384 2048'].map((size) => `${size} float64 sum -1`),
    );
    assert.equal(results.length, 6);
    for (const [index, result] of results.entries()) {
      const { bytes, calls, timeUs, p50Us, p90Us, p99Us, maxUs, algbwGBps, busbwGBps, placement } = result;
      const near = (a, b) => assert.ok(Math.abs(a / b - 1) < 0.01, `${a} is not ${b}`);
      assert.equal(calls, 7);
      near(rows[index >> 1][placement === 'out' ? 5 : 9], timeUs);
      near(algbwGBps, bytes / timeUs / 1000);
      near(busbwGBps, (algbwGBps * 4) / 3);
      assert.ok(p50Us <= p90Us && p90Us <= p99Us && p99Us <= maxUs && timeUs <= maxUs * 1.01);
    }
    const lines = readFileSync(scratch('run.csv'), 'utf8').trimEnd().split('\n');
    assert.deepEqual(
      lines,
      [Object.keys(results[0]), ...results.map(Object.values)].map((cells) => cells.join()),
    );
  });

  it('measures and checks every call on an odd number of ranks', async () => {
    const results = await resultsOf(
      'all --ranks 3 -b 0 -e 100000 -i 50000 -n 1 -w 0 -r rotate -c 3 --api await',
    );
    assert.deepEqual(distinct(results, 'collective'), OPERATION_NAMES);
    const gathered = results.findLast(({ collective }) => collective === 'allgather');
    assert.deepEqual([gathered.bytes, gathered.count], [99996, 8333]);
  });

  it('covers every type and op', async () => {
    const results = await resultsOf('allreduce --ranks 2 -b 1000 -e 1000 -n 1 -w 0 -d all -o all');
    assert.equal(results.length, 2 * (9 * 7 + 4 * 5));
  });

  it('covers every API, algorithm and transport', async () => {
    const results = await resultsOf(
      'allgather,latency --ranks 2 -e 8 -n 1 -w 0 --api all --algorithm all --transport shm,tcp',
    );
    assert.deepEqual(distinct(results, 'api'), ['sync', 'await', 'alloc']);
    assert.deepEqual(distinct(results, 'algorithm'), ['ring', 'bruck', 'direct', null]);
    assert.deepEqual(distinct(results, 'transport'), ['shm', 'tcp']);
    assert.deepEqual(distinct(await resultsOf('scan --ranks 2 -e 8 -n 1 -w 0 --api thread'), 'api'), [
      'thread',
    ]);
  });

  it('names an algorithm of the environment only for the calls that have it', async () => {
    const env = { RINGWIRE_ALGORITHM: 'ring' };
    const results = await resultsOf('allgather,alltoall --ranks 2 -e 8 -n 1 -w 0', { env });
    assert.deepEqual(distinct(results, 'algorithm'), ['ring', 'auto']);
  });

  for (const [ranks, signal] of [
    [2, 'SIGINT'],
    [1, 'SIGTERM'],
  ]) {
    it(`saves what ${ranks} ranks had measured when ${signal} came`, async () => {
      const file = scratch(`${signal}.json`);
      const words = `bench --ranks ${ranks} -b 8 -e 8000 -i 8 -w 0 -J`.split(' ');
      const job = startCommand([process.execPath, CLI, ...words, file]);
      await job.until(({ stdout }) => rowsOf(stdout).length > 0);
      job.child.kill(signal);
      const { status, stdout, stderr } = await job.done;
      assert.notEqual(status, 0);
      assert.doesNotMatch(stderr, /ERR_/);
      assert.equal(readJson(file).results.length, 2 * rowsOf(stdout).length);
    });
  }

  it('refuses a size that the host cannot hold, before it measures a smaller one', async () => {
    const { status, stdout, stderr } = await bench('--ranks 2 -e 1T');
    assert.deepEqual([status, stdout], [1, '']);
    assert.match(stderr, /ERR_CONFIG: allreduce of 1 TiB needs 4 TiB on .*, which has .*. Lower -e.\n/);
  });

  it('fails on a wrong element, an unwritten result, a slice out of place and a changed input', async () => {
    const words =
      'allreduce,broadcast,alltoall,reduce-scatter --ranks 2 -b 64K -e 64K -n 1 -w 0 --placement out';
    const { status, stdout } = await bench(words, [], { env: preload('spoil.js') });
    assert.equal(status, 1);
    assert.deepEqual(
      rowsOf(stdout).map((row) => Number(row[8])),
      [1, 16384, 1024, 3],
    );
    assert.match(stdout, /Out of bounds values : 17412 FAILED/);
  });

  it('shows progress on a terminal, and wipes it', async () => {
    const command = `"${process.execPath}" "${CLI}" bench --ranks 2 -e 16 -n 1 -w 0`;
    const { stdout } = assertSucceeded(
      await runCommand(['script', '-qec', command, '/dev/null'], { env: { TERM: 'xterm' } }),
    );
    const updates = stdout
      .split('\x1b[2K')
      .slice(1)
      .map((text) => text.split('\x1b[1A')[0]);
    assert.ok(updates.includes('[##########..........] 50% allreduce, 16 bytes'), stdout);
    assert.equal(updates.at(-1), '');
  });

  it('refuses what cannot be run, before it starts a rank', async () => {
    const cases = {
      allreduse: /must be all, or any of allreduce,/,
      '-b 1M -e 1K': /--minbytes \(1048576\) is above --maxbytes/,
      '-e 1G -i 1': /more than 10000 sizes/,
      '-o xor': /float32 has no op xor/,
      'alltoall --algorithm ring': /alltoall has no algorithm ring, only bruck, direct/,
      'broadcast -r 2': /--root must be below 2/,
      '--api sync,thread': /thread takes a run of its own/,
      '-J /no/such/folder/run.json': /Cannot write \/no\/such\/folder\/run.json/,
      '-J same.json --baseline same.json': /another option names the same file/,
    };
    await Promise.all(
      Object.entries(cases).map(async ([words, message]) => {
        const { status, stdout, stderr } = await bench(`--ranks 2 ${words}`);
        assert.deepEqual([status, stdout, stderr.trimEnd().split('\n').length], [1, '', 1], stderr);
        assert.match(stderr, message);
      }),
    );
  });

  describeTier('mpich', 'under a launcher', () => {
    it('prints one table', async () => {
      const command = [
        'mpiexec.mpich',
        '-n',
        2,
        process.execPath,
        CLI,
        ...'bench bandwidth -e 16 -n 3 -w 0'.split(' '),
      ];
      const { stdout } = assertSucceeded(await runCommand(command));
      assert.match(stdout, /bandwidth, 2 ranks, shm/);
      assert.deepEqual(
        rowsOf(stdout).map((row) => [row[0], row[8]]),
        [
          ['8', '0'],
          ['16', '0'],
        ],
      );
    });
  });
});

describe("the benchmark's stopwatch", () => {
  /** Times calls that each move a made-up clock on by `costOf(call)` ms, beside a rank that takes `other` times as long. */
  async function time(costOf, budget, other) {
    let [now, calls, readings] = [0, 0, 0];
    const comm = { barrierSync() {}, allgatherSync: ([value]) => Float64Array.of(value, value * other) };
    const stopwatch = new Stopwatch({ comm, calls: [() => (now += costOf(calls++))] });
    performance.now = () => (readings++, now);
    try {
      await stopwatch.warmUp({ calls: 100 });
      return { ...(await stopwatch.measure(budget)), made: calls - 100, readings };
    } finally {
      delete performance.now;
    }
  }

  it('reads the clock once for many short calls', async () => {
    const { calls, made, readings, callsPerSample, meanMs } = await time(
      () => 2 ** -13,
      { calls: 100_001 },
      1,
    );
    assert.deepEqual([calls, made, callsPerSample, meanMs], [100_001, 100_001, 82, 2 ** -13]);
    assert.ok(readings < calls / 50);
  });

  it("gives the slowest rank's mean and percentiles", async () => {
    const timing = await time((call) => (call % 20 ? 1 : 21), { calls: 200 }, 2);
    const { meanMs, p50Ms, p90Ms, p99Ms, slowestRank } = timing;
    assert.deepEqual([meanMs, p50Ms, p90Ms, p99Ms, slowestRank].map(Math.round), [4, 2, 2, 42, 1]);
  });
});
