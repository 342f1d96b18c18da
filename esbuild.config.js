// Joins tsc's output into the few files that programs import. Node takes half a millisecond to find and load a module,
// and each rank would load about 240 on its two threads. The command and the unit tests use the separate files.
import { readFileSync, rmSync } from 'node:fs';
import { basename, resolve } from 'node:path';

import { build } from 'esbuild';

const root = import.meta.dirname;
/** As deep as lib/native, whose path to the addons then still holds. */
const outdir = 'dist/lib/bundle';
/** Each is started by this name, from beside the code that starts it. */
const THREADS = { thread: 'dist/lib/control/thread.js', worker: 'dist/lib/thread/worker.js' };

const { exports } = JSON.parse(readFileSync(`${root}/package.json`, 'utf8'));
const entries = Object.values(exports)
  .filter(({ types }) => types)
  .map(({ types, default: file }) => {
    // Otherwise a program would have two copies of each class, and of the job's state.
    if (!file.startsWith(`./${outdir}/`))
      throw new Error(`package.json must export ${file} from ./${outdir}/`);
    return [basename(file, '.js'), types.replace(/\.d\.ts$/, '.js')];
  });

/** esbuild makes a chunk for each set of entries that share code. If each needs all of `ringwire`, that is one chunk. */
const oneSharedChunk = {
  name: 'one shared chunk',
  setup({ onResolve, onLoad }) {
    const main = `${root}/dist/lib/index.js`;
    const starts = new Set();
    onResolve({ filter: /^\./ }, ({ kind, resolveDir, path }) => {
      if (kind !== 'import-statement') starts.add(resolve(resolveDir, path));
    });
    onLoad({ filter: /\.js$/ }, ({ path }) => {
      if (path === main || !starts.has(path)) return undefined;
      return { contents: `import ${JSON.stringify(main)};\n${readFileSync(path, 'utf8')}` };
    });
  },
};

const common = {
  absWorkingDir: root,
  outdir,
  bundle: true,
  format: 'esm',
  platform: 'node',
  packages: 'external',
};
rmSync(`${root}/${outdir}`, { recursive: true, force: true });
await build({ ...common, entryPoints: THREADS });
await build({
  ...common,
  entryPoints: Object.fromEntries(entries),
  splitting: true,
  plugins: [oneSharedChunk],
});
