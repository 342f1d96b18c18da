import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';

import { CLI, pathOf, runCommand } from '../support/job.js';

export const fixture = (name) => pathOf(new URL(`fixtures/${name}`, import.meta.url));
export const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

/** Variables that load a script of ranks/ ahead of the benchmark. */
export const preload = (name) => ({ NODE_OPTIONS: `--import=${new URL(`ranks/${name}`, import.meta.url)}` });

/** Call it in a describe(). Returns a function that gives a path in a scratch folder, and writes `contents` there. */
export function useScratch() {
  let folder;
  before(() => (folder = mkdtempSync(`${tmpdir()}/ringwire-bench-`)));
  after(() => rmSync(folder, { recursive: true }));
  return (name, contents) => {
    if (contents !== undefined) writeFileSync(`${folder}/${name}`, contents);
    return `${folder}/${name}`;
  };
}

/** `words` are split at spaces, and `paths` follow them whole. */
export function bench(words, paths = [], options = {}) {
  return runCommand([process.execPath, CLI, 'bench', ...words.split(' '), ...paths], options);
}
