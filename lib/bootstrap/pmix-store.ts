import { hostname } from 'node:os';

import { errnoOf, messageOf, RingwireError } from '../errors.js';
import { native, type Watcher } from '../native/core.js';
import { libpmix, type Pmix, type PmixOutcome, type PmixTask } from '../native/pmix.js';
import { CommandQueue } from './deadline.js';
import type { PmixLauncher } from './detect-launcher.js';
import { announceAbort, commandFailure, type KeyValueStore, missingValue } from './key-value-store.js';
import { keyOf } from './pmi-encoding.js';

/** Why PMIx cannot be used on this host, with the remedy. Undefined if it can. */
export function pmixProblem(): string | undefined {
  try {
    libpmix();
    return undefined;
  } catch (error) {
    return errnoOf(error) === 'MODULE_NOT_FOUND'
      ? 'ringwire was built without PMIx. Install its headers (apt-get install libpmix-dev pkg-config, or ' +
          'dnf install pmix-devel), then run `npm rebuild ringwire`.'
      : `libpmix does not load on ${hostname()} (${messageOf(error)}). Install it there, or set LD_LIBRARY_PATH.`;
  }
}

/** The launcher's store, over PMIx. */
export class PmixStore implements KeyValueStore {
  readonly name = 'PMIx';
  readonly jobId: string;
  readonly rank: number;
  size = 0;
  private open = true;

  private constructor(
    private readonly launcher: PmixLauncher,
    private readonly pmix: Pmix,
    private readonly commands: CommandQueue,
  ) {
    this.jobId = launcher.jobId;
    this.rank = launcher.rank;
  }

  static async open(launcher: PmixLauncher, timeoutMs: number): Promise<PmixStore> {
    const problem = pmixProblem();
    if (problem) {
      const message = `This job was started by ${launcher.name}, which needs PMIx, but ${problem}`;
      throw new RingwireError('ERR_BOOTSTRAP', message, [launcher.rank]);
    }
    const store = new PmixStore(launcher, libpmix(), new CommandQueue(timeoutMs));
    const { error, bytes, number } = await store.attempt('init', () => store.pmix.init());
    // With no server to answer, libpmix may make the process a job of its own.
    if (error || bytes.toString() !== store.jobId || number !== store.rank) {
      throw new RingwireError(
        'ERR_BOOTSTRAP',
        `Rank ${store.rank} cannot reach the PMIx server of ${launcher.name} (${error ?? 'none answered'}). ` +
          "Build ringwire against the launcher's libpmix (set PKG_CONFIG_PATH, then `npm rebuild ringwire`), " +
          "and in a container mount the server's folder (PMIX_SERVER_TMPDIR).",
        [store.rank],
      );
    }
    store.size = (await store.command('job size', () => store.pmix.jobSize())).number;
    return store;
  }

  async put(name: string, value: Uint8Array): Promise<void> {
    await this.command('put', () => this.pmix.put(keyOf(this.rank, name), value));
  }

  async fence(): Promise<void> {
    await this.command('fence', () => this.pmix.fence());
  }

  async get(rank: number, name: string): Promise<Uint8Array> {
    const { error, bytes } = await this.attempt('get', () => this.pmix.get(rank, keyOf(rank, name)));
    if (error) throw /NOT.FOUND/i.test(error) ? missingValue(rank, name) : this.failure('get', error);
    return bytes;
  }

  async finalize(): Promise<void> {
    this.open = false;
    await this.command('finalize', () => this.pmix.finalize());
  }

  abort(reason: string): void {
    if (!this.open) return;
    this.open = false;
    announceAbort(this.rank, reason);
    this.pmix.release(this.pmix.abort(reason).task);
  }

  private async command(action: string, start: () => PmixTask): Promise<PmixOutcome> {
    const outcome = await this.attempt(action, start);
    if (outcome.error) throw this.failure(action, outcome.error);
    return outcome;
  }

  private attempt(action: string, start: () => PmixTask): Promise<PmixOutcome> {
    let started: PmixTask | undefined;
    let watcher: Watcher | undefined;
    const run = (): Promise<PmixOutcome> =>
      new Promise((resolve) => {
        const { task, bell } = (started = start());
        watcher = new native.Watcher(bell, () => resolve(this.pmix.outcome(task) as PmixOutcome));
        watcher.expect(true, false);
      });
    return this.commands.run(`the PMIx ${action} under ${this.launcher.name}`, run, () => {
      watcher?.close();
      if (started) this.pmix.release(started.task);
    });
  }

  private failure(action: string, cause: string): RingwireError {
    return commandFailure(`The PMIx ${action} failed under ${this.launcher.name}`, cause);
  }
}
