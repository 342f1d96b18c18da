// Runs scripts as real processes, and gathers what they report.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { constants } from 'node:os';
import { fileURLToPath } from 'node:url';

import { REPORT_PREFIX } from './report.js';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const CLI = `${ROOT}dist/launch/cli.js`;

// Ranks import the bundle, which a bare `tsc` leaves behind.
const builtAt = (file) => statSync(`${ROOT}dist/${file}`, { throwIfNoEntry: false })?.mtimeMs ?? 0;
if (builtAt('lib/bundle/index.js') < builtAt('.tsbuildinfo')) await import('../../esbuild.config.js');

/** The tests may themselves run under a launcher, or with settings. */
const FOREIGN =
  /^(RINGWIRE_|PMIX?_|OMPI_|SLURM_|TORCHELASTIC_|MASTER_|(RANK|WORLD_SIZE|JOB_COMPLETION_INDEX)$)/;
const BASE_ENV = Object.fromEntries(Object.entries(process.env).filter(([name]) => !FOREIGN.test(name)));

export function pathOf(file) {
  return file instanceof URL ? fileURLToPath(file) : file;
}

function readReports(stdout) {
  const allReports = [];
  for (const line of stdout.split('\n').slice(0, -1)) {
    const at = line.indexOf(REPORT_PREFIX);
    if (at < 0) continue;
    const { rank, value } = JSON.parse(line.slice(at + REPORT_PREFIX.length));
    (allReports[rank] ??= []).push(value);
  }
  return { allReports, reports: Array.from(allReports, (values) => values?.at(-1)) };
}

/**
 * Starts any command. Returns:
 *
 * - `child`, the process;
 * - `until(test)`, which resolves to the output so far once `test(output)` holds;
 * - `done`, which resolves to the whole output and `status` (128 + n after signal n), or rejects at `timeoutMs`.
 *
 * Output is `{ stdout, stderr, reports, allReports }`: by rank, the last value reported and all of them.
 */
export function startCommand([command, ...args], { env, cwd, input, timeoutMs = 60_000 } = {}) {
  const child = spawn(command, args.map(pathOf).map(String), { env: { ...BASE_ENV, ...env }, cwd });
  child.stdin.on('error', () => undefined).end(input);
  const streams = { stdout: '', stderr: '' };
  for (const name of Object.keys(streams)) {
    child[name].setEncoding('utf8').on('data', (text) => {
      streams[name] += text;
      child.emit('output');
    });
  }
  const output = () => ({ ...streams, ...readReports(streams.stdout) });
  const failure = (what) =>
    new Error(`${command} ${args.join(' ')} ${what}\n${streams.stdout}${streams.stderr}`);

  let timedOut = false;
  let timer = setTimeout(() => {
    timedOut = true;
    // Launchers clean up after SIGTERM.
    child.kill('SIGTERM');
    timer = setTimeout(() => {
      child.kill('SIGKILL');
      child.stdout.destroy();
      child.stderr.destroy();
    }, 3000);
  }, timeoutMs);
  const done = once(child, 'close')
    .finally(() => clearTimeout(timer))
    .then(([code, signal]) => {
      if (timedOut) throw failure(`did not end within ${timeoutMs} ms`);
      return { status: code ?? 128 + constants.signals[signal], ...output() };
    });

  async function until(test) {
    while (!test(output())) {
      const ended = await Promise.race([once(child, 'output').then(() => false), done]);
      if (ended && !test(ended)) throw failure('ended before the awaited output');
    }
    return output();
  }
  return { child, until, done };
}

export function runCommand(command, options) {
  return startCommand(command, options).done;
}

/** Starts `script` (a path or file URL) under `ringwire run`. `flags` are the launcher's, and `args` the script's. */
export function startJob(script, { ranks = 2, flags = [], args = [], ...options } = {}) {
  return startCommand([process.execPath, CLI, 'run', '-n', ranks, ...flags, script, ...args], options);
}

export function runJob(script, options) {
  return startJob(script, options).done;
}

/** Returns the result, or fails with its output. */
export function assertSucceeded(result) {
  assert.equal(result.status, 0, `exit status ${result.status}\n${result.stdout}${result.stderr}`);
  return result;
}

/** Runs a job that must succeed, and returns each rank's last report. */
export async function reportsOf(script, options) {
  return assertSucceeded(await runJob(script, options)).reports;
}
