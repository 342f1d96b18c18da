/** The files that the options name. Only rank 0 reads or writes them. */
import { accessSync, constants, existsSync, statSync, writeFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';

import { messageOf } from '../../lib/errors.js';
import type { Options } from './options.js';
import { type NamedRun, toReport } from './report.js';
import { readRun, type Run, toCsv, toJson } from './results.js';
import { refuse } from './workload.js';

function writing(path: string, action: () => void): void {
  try {
    action();
  } catch (error) {
    refuse(`Cannot write ${path}: ${messageOf(error)}.`);
  }
}

export function write(path: string | undefined, contents: () => string): void {
  if (path !== undefined) writing(path, () => writeFileSync(path, contents()));
}

const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Ctrl-C or a scheduler's time limit still ends the process, but only after `save`. */
export async function savingIfStopped(run: () => Promise<void>, save: () => void): Promise<void> {
  const stop = (signal: NodeJS.Signals): void => {
    save();
    process.kill(process.pid, signal);
  };
  for (const signal of STOP_SIGNALS) process.once(signal, stop);
  try {
    await run();
  } finally {
    // In a blocking call, the end of the other ranks is seen first. Two turns always include a look at signals.
    await nextTurn().then(nextTurn);
    for (const signal of STOP_SIGNALS) process.off(signal, stop);
  }
}

export class Files {
  readonly baseline: Run | undefined;
  private readonly saved: readonly NamedRun[];

  /** Refuses now what would otherwise fail after the measuring. */
  constructor(private readonly options: Options) {
    const { json, csv, report, tune, baseline, job, overlay = [] } = options;
    if (overlay.length > 0 && report === undefined) refuse('--overlay needs --report.');
    const taken = new Set([baseline, job, ...overlay].map((path) => path && resolve(path)));
    for (const path of [json, csv, report, tune].filter((output) => output !== undefined)) {
      writing(path, () => {
        if (taken.has(resolve(path))) throw new Error('another option names the same file');
        taken.add(resolve(path));
        if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) throw new Error('it is a folder');
        accessSync(existsSync(path) ? path : dirname(path), constants.W_OK);
      });
    }
    const names = new Set(baseline === undefined ? overlay : [baseline, ...overlay]);
    this.saved = [...names].map((name) => ({ ...readRun(name), name }));
    this.baseline = baseline === undefined ? undefined : this.saved[0];
  }

  get anyToSave(): boolean {
    const { json, csv, report } = this.options;
    return (json ?? csv ?? report) !== undefined;
  }

  /** With no run, the report shows the saved ones alone. */
  save(run?: Run): void {
    const { json, csv, report } = this.options;
    if (run) write(json, () => toJson(run));
    if (run) write(csv, () => toCsv(run));
    write(report, () => toReport(run ? [{ ...run, name: 'this run' }, ...this.saved] : this.saved));
  }
}
