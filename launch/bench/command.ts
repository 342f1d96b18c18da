import { cpus } from 'node:os';

import type { Command } from 'commander';

import { detectLauncher } from '../../lib/bootstrap/detect-launcher.js';
import { type Communicator, init } from '../../lib/index.js';
import { log } from '../../lib/log.js';
import { resolveSettings, SETTINGS, variableOf } from '../../lib/settings.js';
import { formatTuning } from '../../lib/tuning.js';
import { parserOf } from '../arguments.js';
import { runJob } from '../run/job.js';
import { compareWithBaseline } from './baseline.js';
import { Files, savingIfStopped, write } from './files.js';
import { readJobFile } from './job-file.js';
import { checkMemory } from './memory.js';
import { OPERATION_NAMES } from './operations.js';
import { addOptions, type Options, tuningWorkloadOf, workloadOf } from './options.js';
import type { Setup } from './results.js';
import { findTerminal, Screen } from './screen.js';
import { checkFits, Session, SharedError, together } from './session.js';
import { formatFooter, formatSetup } from './table.js';
import { tune } from './tune.js';
import { LISTS, refuse, type Workload } from './workload.js';

/** Ranks that sit a job out wait for as long as it runs. */
const PATIENT = { timeoutMs: Number.MAX_SAFE_INTEGER, warnAfterMs: Number.MAX_SAFE_INTEGER };

/** Refuses all that it can before anything is measured. */
function prepare(options: Options, size: number): { files: Files; workloads: Workload[] } {
  const { job, tune: tuning } = options;
  if (tuning !== undefined && size === 1)
    refuse('--tune needs the ranks of the real job. Give --ranks, or use its launcher.');
  const workloads =
    job === undefined
      ? [(tuning === undefined ? workloadOf : tuningWorkloadOf)(options)]
      : readJobFile(job, options, size);
  for (const workload of workloads) checkFits(workload, size);
  return { files: new Files(options), workloads };
}

function setupOf(world: Communicator, version: string): Setup {
  const changed = Object.keys(SETTINGS)
    .map(variableOf)
    .filter((variable) => process.env[variable]);
  return {
    date: new Date().toISOString(),
    ringwire: version,
    node: process.versions.node,
    cpu: cpus()[0]?.model || process.arch,
    ranks: world.size,
    hosts: world.allgatherObjectSync(world.localRank).filter((localRank) => localRank === 0).length,
    settings: changed.map((variable) => `${variable}=${process.env[variable]}`).join(' ') || 'defaults',
  };
}

/** One rank's part. Returns whether all was well. */
async function takePart(
  world: Communicator,
  screen: Screen,
  options: Options,
  version: string,
): Promise<boolean> {
  const { rank, size } = world;
  if (size !== (options.ranks ?? size))
    refuse(`--ranks is ${options.ranks}, but the launcher has started ${size}. Leave --ranks out.`);
  const prepared = await together(world, () => (rank === 0 ? prepare(options, size) : undefined));
  const workloads = await world.broadcastObject(prepared?.workloads);
  await together(world, () => workloads.forEach((workload) => checkMemory(world, workload)));
  if (size === 1 && options.ranks === undefined)
    log('This is a world of one. Give --ranks, or use a launcher.');
  const setup = setupOf(world, version);
  screen.print(formatSetup(setup));

  if (options.tune !== undefined) {
    const tuning = await tune(world, workloads[0], options.tune, screen);
    if (prepared) write(tuning.file, () => formatTuning(tuning));
    screen.print(
      `#\n# Wrote ${tuning.rows.length} rows. To use them, set ${variableOf('tuning')}=${tuning.file}`,
    );
    return true;
  }

  const session = new Session(world, screen);
  const { results } = session;
  const save = (): void => {
    if (results.length > 0) prepared?.files.save({ setup, results });
  };
  const run = (): Promise<void> => session.run(workloads).finally(save);
  await (prepared?.files.anyToSave ? savingIfStopped(run, save) : run());
  if (results.length === 0) refuse('Nothing could be measured.');
  if (!prepared) return true;
  screen.print(`#\n${formatFooter(results)}`);
  const { baseline } = prepared.files;
  const verdict = baseline && compareWithBaseline(results, baseline.results, options.tolerance);
  for (const line of verdict?.lines ?? []) screen.print(`# ${line}`);
  return results.every(({ wrong }) => !wrong) && verdict?.passed !== false;
}

async function bench(options: Options, version: string): Promise<number> {
  const { ranks, transport, api, overlay, operations, job } = options;
  const progress = api.includes('thread') ? 'thread' : undefined;
  if (progress && api.length > 1)
    refuse('--api thread takes a run of its own, since a process has one kind of progress.');
  const asksForRun = [operations, job, ranks, options.json, options.csv, options.baseline];
  if (overlay && asksForRun.every((option) => option === undefined)) {
    new Files(options).save();
    return 0;
  }
  // What is in force now has no say in a new tuning.
  if (options.tune !== undefined)
    for (const name of ['tuning', 'algorithm']) delete process.env[variableOf(name)];
  if (ranks !== undefined && ranks > 1 && detectLauncher(process.env).kind === 'none') {
    resolveSettings();
    prepare(options, ranks);
    const [script, subcommand, ...args] = process.argv.slice(1);
    return runJob({ ranks, script, args: [subcommand, '--terminal', findTerminal(), ...args] });
  }
  const world = await init({
    ...PATIENT,
    progress,
    transport: transport?.length === 1 ? transport[0] : undefined,
  });
  const screen = new Screen(world.rank === 0, options.terminal ?? findTerminal());
  const passed = await takePart(world, screen, options, version)
    .finally(() => screen.clear())
    .catch((error: unknown) => {
      if (error instanceof SharedError && world.rank > 0) return true;
      throw error;
    });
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
