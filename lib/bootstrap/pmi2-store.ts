import { errnoOf, messageOf, RingwireError } from '../errors.js';
import type { Watcher } from '../native/core.js';
import { pmi2, type Pmi2Reply } from '../native/pmi2.js';
import { CommandQueue } from './deadline.js';
import type { Pmi2Launcher } from './detect-launcher.js';
import { announceAbort, commandFailure, type KeyValueStore, missingValue } from './key-value-store.js';
import { joinValue, keyOf, splitValue } from './pmi-encoding.js';

const MAX_ABORT_BYTES = 800;

function claimSocket({ fd, name, rank, size }: Pmi2Launcher): number {
  try {
    return pmi2.pmi2Open(fd);
  } catch (cause) {
    throw new RingwireError(
      'ERR_BOOTSTRAP',
      `This is rank ${rank} of ${size} under ${name}, but PMI_FD=${fd} is no longer the launcher's socket. ` +
        'Wrappers such as npx and npm run close it: have the launcher start `node script.js` or ' +
        '`node_modules/.bin/ringwire` itself. The socket serves one thread of one process, so a ' +
        "rank's child process or second thread that is no part of the job calls init({ rank: 0, size: 1 }).",
      [rank],
      { cause },
    );
  }
}

/** The launcher's store, over PMI-2. */
export class Pmi2Store implements KeyValueStore {
  readonly name = 'PMI-2';
  readonly rank: number;
  readonly size: number;
  jobId = '';
  private readonly client: number;
  private readonly watcher: Watcher;
  private wake: (() => void) | undefined;
  private readonly commands: CommandQueue;
  private open = true;

  private constructor(
    private readonly launcher: Pmi2Launcher,
    timeoutMs: number,
  ) {
    this.rank = launcher.rank;
    this.size = launcher.size;
    this.commands = new CommandQueue(timeoutMs);
    this.client = claimSocket(launcher);
    this.watcher = new pmi2.Watcher(launcher.fd, () => this.wake?.());
  }

  static async open(launcher: Pmi2Launcher, timeoutMs: number): Promise<Pmi2Store> {
    // Unhandled, that signal would open Node's inspector.
    if (launcher.signalsSurvivors) process.on('SIGUSR1', () => undefined);
    const store = new Pmi2Store(launcher, timeoutMs);
    try {
      await store.introduce();
    } catch (error) {
      store.close();
      throw error;
    }
    return store;
  }

  async put(name: string, value: Uint8Array): Promise<void> {
    const puts = splitValue(value).map((digits, piece) =>
      this.command('put', () => pmi2.pmi2Put(this.client, keyOf(this.rank, name, piece), digits)),
    );
    await Promise.all(puts);
  }

  async fence(): Promise<void> {
    await this.command('fence', () => pmi2.pmi2Fence(this.client));
  }

  get(rank: number, name: string): Promise<Uint8Array> {
    return joinValue(async (piece) => {
      const key = keyOf(rank, name, piece);
      const reply = await this.command('get', () => pmi2.pmi2Get(this.client, this.jobId, String(rank), key));
      if (reply.found?.toUpperCase() === 'TRUE' && reply.value !== undefined) return reply.value;
      throw missingValue(rank, name);
    });
  }

  async finalize(): Promise<void> {
    try {
      await this.command('finalize', () => pmi2.pmi2Finalize(this.client));
    } finally {
      this.close();
    }
  }

  abort(reason: string): void {
    if (!this.open) return;
    announceAbort(this.rank, reason);
    try {
      // Not every server reads an escaped semicolon.
      pmi2.pmi2Abort(this.client, reason.replace(/[^ -~]|[;=]/g, ' ').slice(0, MAX_ABORT_BYTES));
      pmi2.pmi2Flush(this.client);
    } catch {
      // The launcher has gone, and the job with it.
    }
    this.close();
  }

  private async introduce(): Promise<void> {
    const { name, jobId } = this.launcher;
    const greeting = await this.command('greeting', () => pmi2.pmi2Greet(this.client));
    if (greeting.pmi_version !== '2') throw this.failure('greeting', 'it does not speak version 2');
    const { rank, size } = await this.command('init', () =>
      pmi2.pmi2Init(this.client, String(this.rank), jobId),
    );
    if (Number(rank) !== this.rank || Number(size) !== this.size) {
      const message =
        `${name} calls this process rank ${rank} of ${size}, but PMI_RANK and PMI_SIZE say ` +
        `${this.rank} of ${this.size}. Leave those variables as the launcher sets them.`;
      throw new RingwireError('ERR_BOOTSTRAP', message, [this.rank]);
    }
    this.jobId = (await this.command('job id', () => pmi2.pmi2JobId(this.client))).jobid ?? '';
  }

  private command(action: string, queue: () => void): Promise<Pmi2Reply> {
    return this.commands.run(
      `the PMI-2 ${action} under ${this.launcher.name}`,
      () => this.exchange(action, queue),
      () => this.watcher.expect(false, false),
    );
  }

  private async exchange(action: string, queue: () => void): Promise<Pmi2Reply> {
    let reply: Pmi2Reply | undefined;
    try {
      queue();
      for (;;) {
        const sent = pmi2.pmi2Flush(this.client);
        if ((reply = pmi2.pmi2Reply(this.client))) break;
        await new Promise<void>((resolve) => {
          this.wake = resolve;
          this.watcher.expect(true, !sent);
        });
      }
    } catch (error) {
      const hungUp = errnoOf(error) === 'EPIPE' || errnoOf(error) === 'ECONNRESET';
      throw this.failure(action, hungUp ? 'the launcher closed the connection' : messageOf(error));
    }
    // Some servers give a failed status for a missing key, which get() reports better.
    if (Number(reply.rc ?? 0) === 0 || action === 'get') return reply;
    // Only ringwire run names the culprit.
    const culprits = reply.culprit === undefined ? [] : [Number(reply.culprit)];
    throw this.failure(action, reply.errmsg ?? `status ${reply.rc}`, culprits);
  }

  private failure(action: string, cause: string, ranks?: readonly number[]): RingwireError {
    return commandFailure(`The PMI-2 ${action} failed under ${this.launcher.name}`, cause, ranks);
  }

  private close(): void {
    if (!this.open) return;
    this.open = false;
    this.watcher.close();
    pmi2.release(this.client);
    this.wake?.();
  }
}
