import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';

import { compareWithBaseline } from '../../dist/launch/bench/baseline.js';
import { readRun } from '../../dist/launch/bench/results.js';
import { summarise, toSvg } from '../benchmarks/compare-summary.js';
import { assertSucceeded } from '../support/job.js';
import { bench, fixture, readJson, useScratch } from './support.js';

const SAVED = fixture('results-v1.json');

describe('saved benchmark runs', () => {
  const scratch = useScratch();
  const saved = readJson(SAVED);
  const changed = (change) =>
    JSON.stringify({ ...saved, results: saved.results.map((result) => ({ ...result, ...change })) });

  it('opens a file of version 1', () => {
    assert.deepEqual(readRun(SAVED), { setup: saved.setup, results: saved.results });
    assert.deepEqual(
      saved.results.map(({ bytes }) => bytes),
      [8, 8192],
    );
  });

  it('refuses a damaged file by name', () => {
    const cases = [
      [JSON.stringify(saved).slice(0, 99), /bad.json: .*JSON/],
      [JSON.stringify({ ...saved, version: 2 }), /bad.json: it has version 2/],
      [changed({ p50Us: null }), /bad.json: results\[0\].p50Us must be a number/],
      ['null', /bad.json: its format is not ringwire-bench/],
    ];
    for (const [text, message] of cases) assert.throws(() => readRun(scratch('bad.json', text)), message);
  });

  it('finds the results that are slower than the tolerance allows', () => {
    const results = saved.results.map((result, index) => ({
      ...result,
      p50Us: result.p50Us * [1.1, 1.3][index],
    }));
    const { passed, lines } = compareWithBaseline(results, saved.results, 15);
    assert.equal(passed, false);
    assert.match(
      lines.join('\n'),
      /^Regression: allreduce, .* 8192 bytes.*\+30%\)\nBaseline: FAILED, 1 of 2/,
    );
    assert.equal(compareWithBaseline(results, saved.results, 31).passed, true);
    const other = saved.results.map((result) => ({ ...result, transport: 'tcp' }));
    assert.match(compareWithBaseline(results, other, 99).lines[0], /FAILED, nothing to compare/);
  });

  it('sets the exit status by the baseline, and plots it beside the run', async () => {
    const against = (p50Us) =>
      bench('--ranks 2 -e 8 -n 2 -w 0 --baseline', [
        scratch('old.json', changed({ p50Us })),
        '--report',
        scratch('out.html'),
      ]);
    assert.match(
      assertSucceeded(await against(1e9)).stdout,
      /Baseline: OK, 0 of 1 .* 1 more are not in the baseline/,
    );
    assert.equal((await against(1e-6)).status, 1);
    assert.match(readFileSync(scratch('out.html'), 'utf8'), /<title>this run: .*<title>[^<]*old.json: /s);
  });

  it('says how much of the baseline was not measured', () => {
    const { lines } = compareWithBaseline(saved.results.slice(1), saved.results, 15);
    assert.match(lines[0], /OK, 0 of 1 .*; 1 of the baseline's were not measured/);
  });

  it('measures, beside --overlay, when a baseline or a file of results is asked for', async () => {
    const overlaid = (...words) =>
      bench('-e 8 -n 1 -w 0 --report', [scratch('out.html'), '--overlay', SAVED, ...words]);
    assert.equal((await overlaid('--baseline', SAVED)).status, 1);
    assertSucceeded(await overlaid('-J', scratch('new.json')));
    assert.equal(readJson(scratch('new.json')).results.length, 2);
  });

  it("overlays saved runs on a page that fetches nothing, and on which users' text stays text", async () => {
    const text = '</title><script>alert("&")</script>';
    const odd = scratch('<b>.json', changed({ job: text, slowestHost: text }));
    assertSucceeded(await bench('--report', [scratch('out.html'), '--overlay', SAVED, odd]));
    const page = readFileSync(scratch('out.html'), 'utf8');
    assert.doesNotMatch(page, /<script|<b>|\b(src|href)=|url\(|NaN|undefined/);
    assert.ok(page.includes('&#60;script&#62;alert(&#34;&#38;&#34;)'));
    assert.match(page, /Latency \(µs\).*Bus bandwidth \(GB\/s\)/s);
    assert.deepEqual([page.match(/<polyline/g).length, page.match(/<circle/g).length], [4, 8]);
  });
});

describe('the comparison with MPI', () => {
  it('sets the best run against the fastest peer at each size', () => {
    const peers = [
      {
        name: 'a',
        runs: [
          [4, 90],
          [8, 80],
        ],
      },
      { name: 'b', runs: [[6, 40]] },
    ];
    const summary = summarise(peers, [
      {
        name: 'ours',
        runs: [
          [1, 100],
          [0.5, 80],
        ],
      },
    ]);
    const [{ ratios, mean, worst }] = summary.ours;
    assert.deepEqual([ratios, mean.toFixed(6), worst], [[8, 0.5], '2.000000', 0.5]);
    const svg = toSvg({ collective: 'allreduce', ranks: 2, transport: 'shm', sizes: [8, 1024], ...summary });
    assert.match(svg, /ours: 0.5 times at 1 KiB/);
    assert.equal(svg.match(/<polyline/g).length, 4);
  });
});
