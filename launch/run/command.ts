import { createRequire } from 'node:module';
import { resolve } from 'node:path';

import { type Command, Option } from 'commander';

import { integer } from '../../lib/setting-kinds.js';
import { parserOf } from '../arguments.js';
import { FAILURE_POLICIES } from './failure-policies.js';
import { DEFAULT_GRACE_MS, DEFAULT_RESTARTS, type JobOptions, MAX_LOCAL_RANKS, runJob } from './job.js';

export function register(program: Command): void {
  program
    .command('run')
    .description('run a script as several ranks on this host')
    .argument('<script>', 'the Node.js program that each rank runs')
    .argument('[args...]', "the script's own arguments")
    .requiredOption('-n, --ranks <count>', 'how many ranks to start', parserOf(integer(1, MAX_LOCAL_RANKS)))
    .option('--tag', 'begin each line of output with its rank')
    .option('--no-bind', 'let every rank run on every core')
    .addOption(
      new Option('--on-failure <policy>', 'what becomes of the other ranks when one fails')
        .choices(Object.keys(FAILURE_POLICIES))
        .default('abort'),
    )
    .addOption(
      new Option('--spares <count>', 'how many more processes stand by to take over from a rank')
        .argParser(parserOf(integer(0, MAX_LOCAL_RANKS)))
        .implies({ onFailure: 'continue' }),
    )
    .option(
      '--max-restarts <count>',
      'how often each rank is restarted',
      parserOf(integer(0, 1_000_000)),
      DEFAULT_RESTARTS,
    )
    .option(
      '--grace-ms <ms>',
      'how long ranks get to end by themselves before each harder signal',
      parserOf(integer(0, 86_400_000)),
      DEFAULT_GRACE_MS,
    )
    .passThroughOptions()
    .action(async (script: string, args: string[], options: JobOptions, command: Command) => {
      const path = resolve(script);
      try {
        createRequire(import.meta.url).resolve(path);
      } catch {
        command.error(`error: cannot find the script ${path}`);
      }
      process.exitCode = await runJob({ ...options, script: path, args });
    });
}
