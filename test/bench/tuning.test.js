import assert from 'node:assert/strict';
import { availableParallelism } from 'node:os';

import { rowsOf } from '../../dist/launch/bench/tune.js';
import { resolveSettings } from '../../dist/lib/settings.js';
import { assertSucceeded } from '../support/job.js';
import { resultsOf, runScenario } from '../support/scenario.js';
import { bench, fixture, preload, readJson, useScratch } from './support.js';

describe('tuning', () => {
  const scratch = useScratch();
  const saved = readJson(fixture('tuning-v1.json'));
  const layout = { ...saved.layout, crowded: availableParallelism() < 2 };
  const fileWith = (name, row, changes, space) =>
    scratch(
      name,
      JSON.stringify(
        { ...saved, layout: { ...layout, ...changes }, rows: [{ ...saved.rows[0], ...row }] },
        null,
        space,
      ),
    );

  it('opens a file of version 1', () => {
    const { tuning } = resolveSettings({}, { RINGWIRE_TUNING: fixture('tuning-v1.json') });
    assert.deepEqual([tuning.layout, tuning.rows], [saved.layout, saved.rows]);
  });

  it('refuses a damaged file by name', () => {
    const cases = [
      [scratch('none.json'), /none.json: ENOENT/],
      [scratch('cut.json', JSON.stringify(saved).slice(0, -9)), /cut.json: .*JSON/],
      [fixture('results-v1.json'), /results-v1.json: its format is not ringwire-tuning/],
      [
        fileWith('a.json', { algorithm: 'dissemination' }),
        /a.json: in rows\[0\], allreduce has no algorithm/,
      ],
      [fileWith('b.json', { sliceBytes: 12 }), /b.json: rows\[0\].sliceBytes must be a multiple of 8/],
      [fileWith('c.json', { sliceBytes: 2 ** 20 }), /c.json: in rows\[0\], sliceBytes is above/],
    ];
    for (const [tuning, message] of cases)
      assert.throws(() => resolveSettings({ tuning }, {}), { code: 'ERR_CONFIG', message });
  });

  it("applies a row's algorithm and slice size to its sizes and no others", async () => {
    const settings = { tuning: fileWith('t.json'), sliceSize: layout.slotBytes };
    const [[inside, outside, calls]] = await resultsOf({ settings }, async (comm, { assert, failureOf }) => {
      const slices = [8192, 2048].map((bytes) => {
        const sent = () => comm.stats().links[0].slicesSent;
        const before = sent();
        const data = Float32Array.from({ length: bytes / 4 }, (_, i) => i + comm.rank);
        assert.ok(comm.allreduceSync(data).every((sum, i) => sum === 2 * i + 1));
        return sent() - before;
      });
      await failureOf(() => (comm.rank ? (comm.abort(), comm.barrier()) : comm.recv(new Uint8Array(1), 1)));
      return [...slices, (await failureOf(() => comm.barrier())).recentCalls];
    });
    assert.equal(inside, 8192 / 512);
    assert.ok(outside < 2048 / 512);
    assert.match(calls[1], /allreduce\(2048 float32, op sum\) by direct/);
    assert.doesNotMatch(calls[2], /by direct/);
  });

  it('gives way to the built-in table when shrink() changes the layout', async () => {
    const three = { ranks: 3, mostRanksOnHost: 3, crowded: availableParallelism() < 3 };
    const settings = { tuning: fileWith('three.json', {}, three), sliceSize: layout.slotBytes };
    const { reports } = await runScenario({ ranks: 3, settings }, async (first) => {
      const outcome = (comm) => {
        const sums = comm.allreduceSync(new Float32Array(2048).fill(comm.rank + 1));
        return {
          sums: [...new Set(sums)],
          tuned: comm.stats().links.some(({ slicesSent }) => slicesSent >= 8),
        };
      };
      const whole = await first.shrink();
      const before = outcome(whole);
      await whole.barrier().catch(() => undefined);
      if (first.rank === 2) process.kill(process.pid, 'SIGKILL');
      return [before, outcome(await whole.shrink())];
    });
    const expected = [
      { sums: [6], tuned: true },
      { sums: [3], tuned: false },
    ];
    assert.deepEqual(reports.slice(0, 2), [expected, expected]);
  });

  it("compares the ranks' files by their contents, and refuses one for another layout", async () => {
    const input = {
      same: [fileWith('one.json'), fileWith('spaced.json', {}, {}, 4)],
      different: [fileWith('one.json'), fileWith('two.json', { sliceBytes: 1024 })],
      missing: [fileWith('one.json')],
      foreign: Array(2).fill(fileWith('eight.json', {}, { ranks: 8, hosts: 2, mostRanksOnHost: 4 })),
    };
    const reports = await resultsOf({ input }, async (comm, { init, input }) => {
      const outcomes = {};
      for (const [name, files] of Object.entries(input)) {
        outcomes[name] = await init({ tuning: files[comm.rank], sliceSize: '64K' }).then(
          () => 'fine',
          String,
        );
        await comm.barrier();
      }
      return outcomes;
    });
    for (const { same, different, missing, foreign } of reports) {
      assert.equal(same, 'fine');
      assert.match(
        different,
        /disagree on the setting tuning: it is a file with digest \w+ .* but a file with digest/,
      );
      assert.match(missing, /disagree on the setting tuning: .*unset/);
      assert.match(
        foreign,
        /eight.json was measured on 8 ranks on 2 hosts .* but this job has 2 ranks on one host/,
      );
    }
  });

  it('gives each winner the sizes around it, and joins equal neighbours', () => {
    const [ring, flat] = ['ring', 'flat'].map((algorithm) => ({ algorithm, sliceBytes: 64 }));
    const winners = [flat, flat, undefined, ring].map((choice, index) => ({
      bytes: 16 * 4 ** index,
      choice,
    }));
    assert.deepEqual(rowsOf('scan', winners), [
      { collective: 'scan', minBytes: 8, maxBytes: 128, ...flat },
      { collective: 'scan', minBytes: 513, maxBytes: 2048, ...ring },
    ]);
  });

  it('writes the choice that is fastest, in a file that the same job loads', async () => {
    const file = scratch('tuned.json');
    assertSucceeded(
      await bench('allgather --ranks 2 -b 128K -e 128K -n 1 -w 0 --tune', [file], {
        env: preload('rigged-clock.js'),
      }),
    );
    const { layout, rows } = readJson(file);
    const winner = { algorithm: 'bruck', sliceBytes: layout.slotBytes / 4 };
    assert.deepEqual(rows, [{ collective: 'allgather', minBytes: 2 ** 16, maxBytes: 2 ** 18, ...winner }]);
    assertSucceeded(
      await bench('allgather --ranks 2 -b 128K -e 128K -n 1 -w 0', [], { env: { RINGWIRE_TUNING: file } }),
    );
  });
});
