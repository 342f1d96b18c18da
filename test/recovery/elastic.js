import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';

export const ELASTIC_RANK = new URL('elastic-rank.js', import.meta.url);

/** `sizes(4, 3, 6, 2)` is four steps with 3 ranks, and then six with 2. */
export function sizes(steps, size, ...rest) {
  return steps === undefined ? [] : [...Array(steps).fill(size), ...sizes(...rest)];
}

export function sumAfter(sizes) {
  return sizes.reduce((sum, size, step) => sum + ((step + 1) * size * (size + 1)) / 2, 0);
}

/** Every rank of the last step finished, with exactly the state that steps of these sizes give. Returns them by rank. */
export function assertFinished({ status, allReports, stdout, stderr }, expected) {
  assert.equal(status, 0, stdout + stderr);
  const finished = allReports.flat().filter(({ outcome }) => outcome === 'finished');
  assert.equal(finished.length, expected.at(-1), stdout + stderr);
  for (const { step, sum, evenly, sizes } of finished) {
    assert.deepEqual(
      { step, sum, evenly, sizes },
      { step: expected.length, sum: sumAfter(expected), evenly: true, sizes: expected },
    );
  }
  return finished.sort((a, b) => a.rank - b.rank);
}

/** Gives each test of the suite an empty folder, `folder.path`. */
export function useFolder() {
  const folder = {};
  beforeEach(() => void (folder.path = mkdtempSync(`${tmpdir()}/ringwire-recovery-`)));
  afterEach(() => rmSync(folder.path, { recursive: true }));
  return folder;
}
