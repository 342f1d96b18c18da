#!/usr/bin/env node
import { createRequire } from 'node:module';

import { Command } from 'commander';

import { RingwireError } from '../lib/errors.js';
import { log } from '../lib/log.js';

/** Each subcommand's module exports `register`, which adds it to the program. */
const SUBCOMMANDS: Record<string, () => Promise<{ register: (program: Command) => void }>> = {
  run: () => import('./run/command.js'),
  bench: () => import('./bench/command.js'),
  doctor: () => import('./doctor/command.js'),
};

const { version, description } = createRequire(import.meta.url)('../../package.json') as Record<
  string,
  string
>;
const program = new Command('ringwire').description(description).version(version).enablePositionalOptions();

// Only help and mistakes need every subcommand loaded.
const named = process.argv[2];
for (const load of Object.hasOwn(SUBCOMMANDS, named) ? [SUBCOMMANDS[named]] : Object.values(SUBCOMMANDS)) {
  (await load()).register(program);
}

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof RingwireError)) throw error;
  log(`${error.code}: ${error.message}`);
  process.exitCode = 1;
}
