import type { Command } from 'commander';

import { BUILT, examineAddons } from './addons.js';
import { error } from './problem.js';
import type { Report } from './report.js';
import { formatReport } from './text.js';

/** Without the core addon, nothing else can be examined or even loaded. */
async function diagnose(): Promise<Report | undefined> {
  const { core } = examineAddons();
  if (core === BUILT) return (await import('./report.js')).examine();
  const fix = 'Install make, g++ and python3, then run `npm rebuild ringwire` with install scripts allowed.';
  const problem = { ...error(`The core addon is ${core}.`, fix), hosts: [] };
  return { ok: false, ranks: 0, hosts: [], links: [], problems: [problem] };
}

export function register(program: Command): void {
  program
    .command('doctor')
    .description('check this host, and under a launcher the links between hosts')
    .option('--json', 'print the report as JSON')
    .action(async ({ json }: { json?: boolean }) => {
      const report = await diagnose();
      if (!report) return;
      console.log(json ? JSON.stringify(report, undefined, 2) : formatReport(report));
      process.exitCode = report.ok ? 0 : 1;
    });
}
