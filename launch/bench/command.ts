import { accessSync, constants, existsSync, statSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { dirname } from 'node:path';

import type { Command } from 'commander';

import { detectLauncher } from '../../lib/bootstrap/detect-launcher.js';
import { messageOf } from '../../lib/errors.js';
import { type Communicator, init } from '../../lib/index.js';
import { log } from '../../lib/log.js';
import { resolveSettings, SETTINGS } from '../../lib/settings.js';
import { parserOf } from '../arguments.js';
import { runJob } from '../run/job.js';
import { OPERATION_NAMES } from './operations.js';
import { addOptions, type Options, workloadOf } from './options.js';
import { type Run, type Setup, toCsv, toJson } from './results.js';
import { findTerminal, Screen } from './screen.js';
import { Session, together } from './session.js';
import { formatFooter, formatSetup } from './table.js';
import { LISTS, refuse, type Workload } from './workload.js';

/** Ranks that sit a job out wait for as long as it runs. */
const PATIENT = { timeoutMs: Number.MAX_SAFE_INTEGER, warnAfterMs: Number.MAX_SAFE_INTEGER };

function writing(path: string, action: () => void): void {
  try {
    action();
  } catch (error) {
    refuse(`Cannot write ${path}: ${messageOf(error)}.`);
  }
}

function checkWritable(path: string): void {
  writing(path, () => {
    if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) throw new Error('it is a folder');
    accessSync(existsSync(path) ? path : dirname(path), constants.W_OK);
  });
}

/** All that can be refused before anything is measured. Only rank 0 touches files. */
function prepare(options: Options): Workload[] {
  for (const path of [options.json, options.csv]) if (path !== undefined) checkWritable(path);
  return [workloadOf(options)];
}

function save({ json, csv }: Options, run: Run): void {
  if (json !== undefined) writing(json, () => writeFileSync(json, toJson(run)));
  if (csv !== undefined) writing(csv, () => writeFileSync(csv, toCsv(run)));
}

function setupOf(world: Communicator, version: string): Setup {
  const changed = Object.entries(resolveSettings())
    .filter(([name, value]) => value !== SETTINGS[name as keyof typeof SETTINGS].fallback)
    .map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  return {
    date: new Date().toISOString(),
    ringwire: version,
    node: process.versions.node,
    cpu: cpus()[0]?.model || process.arch,
    ranks: world.size,
    hosts: world.allgatherObjectSync(world.localRank).filter((localRank) => localRank === 0).length,
    settings: changed.join(' ') || 'defaults',
  };
}

/** One rank's part. Returns whether all was well. */
async function takePart(world: Communicator, options: Options, version: string): Promise<boolean> {
  const leads = world.rank === 0;
  if (world.size !== (options.ranks ?? world.size))
    refuse(`--ranks is ${options.ranks}, but the launcher has started ${world.size}. Leave --ranks out.`);
  const workloads = await world.broadcastObject(await together(world, () => (leads ? prepare(options) : [])));
  if (world.size === 1 && options.ranks === undefined)
    log('This is a world of one. Give --ranks, or use a launcher.');

  const screen = new Screen(leads, options.terminal ?? findTerminal());
  const session = new Session(world, screen);
  const run = { setup: setupOf(world, version), results: session.results };
  screen.print(formatSetup(run.setup));
  try {
    await session.run(workloads);
  } finally {
    screen.clear();
    if (leads && run.results.length > 0) save(options, run);
  }
  if (run.results.length === 0) refuse('Nothing could be measured.');
  screen.print(`#\n${formatFooter(run.results)}`);
  return !leads || run.results.every(({ wrong }) => !wrong);
}

async function bench(options: Options, version: string): Promise<number> {
  const { ranks, transport, api } = options;
  const progress = api.includes('thread') ? 'thread' : undefined;
  if (progress && api.length > 1)
    refuse('--api thread takes a run of its own, since a process has one kind of progress.');
  if (ranks !== undefined && ranks > 1 && detectLauncher(process.env).kind === 'none') {
    prepare(options);
    const [script, subcommand, ...args] = process.argv.slice(1);
    return runJob({ ranks, script, args: [subcommand, '--terminal', findTerminal(), ...args] });
  }
  const world = await init({
    ...PATIENT,
    progress,
    transport: transport?.length === 1 ? transport[0] : undefined,
  });
  const passed = await takePart(world, options, version);
  await world.close();
  return passed ? 0 : 1;
}

export function register(program: Command): void {
  addOptions(program.command('bench'))
    .description('measure and check calls, under any launcher or with --ranks')
    .argument(
      '[collectives]',
      `${OPERATION_NAMES.join(', ')} (default: allreduce)`,
      parserOf(LISTS.operations),
    )
    .action(async (operations: Options['operations'], options: Options) => {
      process.exitCode = await bench({ ...options, operations }, String(program.version()));
    });
}
