import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';

import { SETTINGS } from '../dist/lib/settings.js';

const root = new URL('..', import.meta.url);
const pages = ['README.md', ...readdirSync(new URL('docs', root)).map((name) => `docs/${name}`)]
  .filter((path) => path.endsWith('.md'))
  .map((path) => new URL(path, root));
const read = (page) => readFileSync(page, 'utf8');

function anchorsOf(page) {
  const headings = read(page).match(/^#+ .*/gm);
  return headings.map((heading) =>
    heading
      .replace(/^#+ |[^\w -]/g, '')
      .toLowerCase()
      .replaceAll(' ', '-'),
  );
}

describe('the docs', () => {
  it('list every setting', () => {
    const page = read(new URL('docs/settings.md', root));
    assert.deepEqual(
      Object.keys(SETTINGS).filter((name) => !page.includes(`\`${name}\``)),
      [],
    );
  });

  it('link only to files and headings that exist', () => {
    const targets = pages.flatMap((page) =>
      [...read(page).matchAll(/\]\((?!https?:)([^)\s]+)\)/g)].map(([, to]) => new URL(to, page)),
    );
    const broken = targets.filter(
      (to) => !existsSync(to) || (to.hash && !anchorsOf(to).includes(to.hash.slice(1))),
    );
    assert.ok(targets.length > 0);
    assert.deepEqual(broken.map(String), []);
  });
});
