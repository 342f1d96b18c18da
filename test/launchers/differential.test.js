import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';

import { assertSucceeded, runCommand } from '../support/job.js';
import { describeTier } from '../support/tiers.js';

const RANKS = 3;
/** Types, lengths, and calls: six that reduce, with seven ops each, and nine that copy. */
const CASES = 8 * 2 * (6 * 7 + 9);
const UNSIGNED_MIN_AND_MAX = 4 * 2 * (6 * 2);

const source = (name) => new URL(`ranks/${name}`, import.meta.url);
const run = async (...command) => assertSucceeded(await runCommand(command, { timeoutMs: 110_000 }));

describeTier('mpich', 'beside MPICH', () => {
  let folder;
  before(() => (folder = mkdtempSync(`${tmpdir()}/ringwire-`)));
  after(() => rmSync(folder, { recursive: true }));

  it('every collective gives the same bytes on integers', async () => {
    for (let rank = 0; rank < RANKS; rank++) {
      const noise = createHash('shake128', { outputLength: 2 ** 20 }).update(`rank ${rank}`);
      writeFileSync(`${folder}/input-${rank}`, noise.digest());
    }
    await run('mpicc.mpich', '-Wall', '-Wextra', '-Werror', source('collectives.c'), '-o', `${folder}/mpi`);
    const { stdout } = await run('mpiexec.mpich', '-n', RANKS, `${folder}/mpi`, folder);
    const cases = CASES - (stdout.includes('without unsigned min and max') ? UNSIGNED_MIN_AND_MAX : 0);
    const { reports } = await run(
      'mpiexec.mpich',
      '-n',
      RANKS,
      process.execPath,
      source('collectives.js'),
      folder,
    );
    assert.deepEqual(reports, Array(RANKS).fill({ cases, different: [] }));
  });
});
