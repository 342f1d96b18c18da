import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';

import { readJobFile } from '../../dist/launch/bench/job-file.js';

import { wavesOf } from '../../dist/launch/bench/session.js';
import { processes } from '../../dist/lib/native/process.js';
import { assertSucceeded, CLI, runCommand } from '../support/job.js';
import { describeTier } from '../support/tiers.js';
import { bench, preload, readJson, useScratch } from './support.js';

const OPTIONS = { api: ['sync'], datatype: ['float32'], op: ['sum'], check: 1 };

describe('job files', () => {
  const scratch = useScratch();
  const read = (text, env = {}) => readJobFile(scratch('jobs.cfg', text), OPTIONS, 4, env);
  const CLEAN =
    '# two jobs\n[global]\nname=night\nbs=1M:4M:1M\nxfer_type=$HOW\n\n[job1]\nranks=0-1,3\n[job-b]\nbs=8\ncollective=broadcast\n';

  it('gives jobs the defaults of [global]', () => {
    const jobs = read(CLEAN, { HOW: 'tcp' });
    assert.deepEqual(
      jobs.map(({ name, sizes, ranks, variants: [{ operation, transport }] }) => [
        name,
        sizes,
        ranks,
        operation,
        transport,
      ]),
      [
        ['night/job1', [1, 2, 3, 4].map((size) => size * 2 ** 20), [0, 1, 3], 'allreduce', 'tcp'],
        ['night/job-b', [8], undefined, 'broadcast', 'tcp'],
      ],
    );
  });

  it('tells jobs of one name apart', () => {
    assert.deepEqual(
      read('[job1]\nname=pair\nranks=0-1\n[job2]\nname=pair\nranks=2-3').map(({ name }) => name),
      ['pair', 'pair (2)'],
    );
  });

  it('reads a file as people save it', () => {
    const variants = [
      `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`,
      CLEAN.replace(/[=:]/g, ' $& ').replaceAll('\n', ' \t\n  ').replace('[global]', '[ global ]'),
      CLEAN.replace(/^\w+=|global|broadcast/gm, (word) => word.toUpperCase()).replaceAll('1M', '1mib'),
      CLEAN.replace('$HOW', '"${HOW}"  # or shm').trimEnd(),
    ];
    for (const text of variants) assert.deepEqual(read(text, { HOW: 'TCP' }), read(CLEAN, { HOW: 'tcp' }));
  });

  it('names the line of everything that it refuses', () => {
    const lines = {
      'xfer_type=$UNSET': 'the variable UNSET is not set',
      'rw=write': 'rw is for storage',
      'gpu_dev_id=0': 'gpu_dev_id is for a GPU',
      'runtme=3': 'Did you mean runtime',
      'bs=4M:1M:1M': 'bs must be a size',
      'size=0': 'size must be',
      'ranks=0,0': 'ranks must be a list',
      'xfer_type=2': 'any of auto, shm, tcp, verbs',
      do_verify: 'expected key=value',
      '[other]': 'a section is',
      '[JOB1]': 'already on line 1',
    };
    const expected = Object.values(lines).map((problem, index) => `jobs.cfg:${index + 2}: .*${problem}.*`);
    assert.throws(() => read(['[job1]', ...Object.keys(lines)].join('\n')), {
      message: new RegExp(expected.join('\n.*')),
    });
    assert.throws(
      () => read('[global]\n\nranks=2-4\n[job]'),
      /jobs.cfg:3: ranks has 4, but the last rank is 3/,
    );
    assert.throws(() => read('[job]\nstart_offset=6'), /jobs.cfg:2: start_offset must be a multiple of 4/);
    assert.throws(() => read('[job]\nbs=8\nbs=16'), /jobs.cfg:3: bs is already set on line 2/);
    assert.throws(() => read('bs=8\n[job]'), /jobs.cfg:1: expected \[global\]/);
    assert.throws(() => read('[job]\ncollective=barrier\nsize=2G'), /jobs.cfg:3: size is never reached/);
    assert.throws(() => read('[global]'), /has no \[job...\] section/);
    assert.throws(() => read('#'.repeat(2 ** 21)), /at most 1 MiB/);
  });

  it('runs neighbours at once while they share no rank', () => {
    const groups = [[0, 1], [2, 3], [1, 2], [0], undefined, [3]];
    const waves = wavesOf(groups.map((ranks) => ({ ranks })));
    assert.deepEqual(
      waves.map((wave) => wave.length),
      [2, 2, 1, 1],
    );
  });

  describe('when run', () => {
    // Each job has a size of its own, by which the spy tells its calls.
    const JOBS = `
      [global]
      size=1K
      do_verify=0
      [job-plain]
      bs=16
      [job-checked]
      bs=20
      do_verify=1
      xfer_type=tcp
      skip_bufregister=0
      start_offset=1K
      name==1+1
      [job-random]
      bs=24
      fill_random=1
      [job-refilled]
      bs=28
      fill_random=1
      refill_buffer=1
      [job-seeded]
      bs=32
      fill_random=1
      random_seed=7
      [job-unaligned]
      bs=36
      unaligned_random=1
      [job-left]
      bs=40
      ranks=0,2
      size=1T
      runtime=0.4
      [job-right]
      bs=44
      ranks=3,1
      size=1T
      runtime=0.4`;
    let seen, results;

    before(async () => {
      const files = [scratch('jobs.cfg', JOBS), '-J', scratch('run.json'), '--csv', scratch('run.csv')];
      const run = await bench('--ranks 4 -w 0 --placement in --job', files, { env: preload('spy.js') });
      seen = assertSucceeded(run).reports;
      results = Object.fromEntries(
        readJson(scratch('run.json')).results.map((result) => [result.bytes, result]),
      );
    });

    it('obeys name, size, do_verify, xfer_type, skip_bufregister and start_offset', () => {
      const facts = (bytes) => {
        const { job, calls, wrong, transport } = results[bytes];
        return [job, calls, wrong, transport, seen[0][bytes].registered, seen[0][bytes].offsets[0]];
      };
      assert.deepEqual(facts(16), ['job-plain', 64, null, 'shm', false, 0]);
      assert.deepEqual(facts(20), ['=1+1', 52, 0, 'tcp', true, 1024]);
    });

    it('keeps a name from being a formula in the CSV', () => {
      assert.match(readFileSync(scratch('run.csv'), 'utf8'), /^'=1\+1,allreduce/m);
    });

    it('obeys fill_random, random_seed and refill_buffer', () => {
      const [plain, random, refilled, seeded] = [16, 24, 28, 32].map((bytes) => seen[0][bytes].inputs);
      assert.equal(plain[0], '0,0,0,0');
      assert.equal(new Set([plain[0], random[0], random[1], seeded[0]]).size, 4);
      assert.deepEqual([...new Set(refilled)], [random[0]]);
    });

    it('obeys unaligned_random', () => {
      const { offsets } = seen[0][36];
      assert.ok(new Set(offsets).size > 8 && offsets.every((offset) => offset % 4096 > 0), String(offsets));
    });

    it('runs jobs on disjoint ranks at once, each for its runtime', () => {
      assert.deepEqual(
        seen.map((calls) => [calls[40]?.size, calls[44]?.size].join()),
        ['2,', ',2', '2,', ',2'],
      );
      const [left, right] = [seen[0][40], seen[1][44]];
      assert.ok(left.first < right.last && right.first < left.last);
      assert.ok(results[44].calls * results[44].timeUs > 200_000);
      assert.ok([1, 3].includes(results[44].slowestRank));
    });
  });

  it('refuses, once and before any job runs, a node or a transport that a host lacks', async () => {
    for (const [line, problem] of [
      ['numa_node=999', 'has no NUMA node 999'],
      ['xfer_type=verbs', 'cannot use it'],
    ]) {
      const file = scratch('jobs.cfg', `[job1]\n[job2]\n${line}`);
      const { status, stdout, stderr } = await bench('--ranks 2 --job', [file], {
        env: { RINGWIRE_DEVICES: 'absent0' },
      });
      assert.deepEqual(
        [status, stdout.includes('job1'), stderr.match(new RegExp(`jobs.cfg:3: .*${problem}`, 'g'))?.length],
        [1, false, 1],
        stderr,
      );
    }
  });

  describeTier('namespaces', 'on a made-up NUMA layout', () => {
    it("moves a job's ranks to its node's cores, and back", async () => {
      const [allowed, nodes] = [processes.allowedCores(), '/sys/devices/system'];
      const layOut = `mount -t tmpfs none ${nodes}; mkdir -p ${nodes}/node/node1; echo ${allowed.at(-1)} >${nodes}/node/node1/cpulist`;
      const file = scratch('jobs.cfg', '[global]\nsize=64\n[job1]\nbs=16\nnuma_node=1\n[job2]\nbs=32');
      const command = [process.execPath, CLI, 'bench', '--ranks', 2, '-w', 0, '--job', file];
      const run = await runCommand(
        ['unshare', '--mount', 'sh', '-ec', `${layOut}; exec "$@"`, 'sh', ...command],
        { env: preload('spy.js') },
      );
      const [seen] = assertSucceeded(run).reports;
      assert.deepEqual([seen[16].cores, seen[32].cores[0]], [[allowed.at(-1)], allowed[0]]);
    });
  });
});
