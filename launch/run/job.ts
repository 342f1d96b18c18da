import { errnoOf, listRanks, RingwireError, toFault } from '../../lib/errors.js';
import { processes } from '../../lib/native/process.js';
import { shareCores } from './cores.js';
import { FAILURE_POLICIES, type FailurePolicy, type JobControl } from './failure-policies.js';
import { openSinks } from './output.js';
import { PmiServer } from './pmi-server.js';
import { describeExit, type Exit, Rank, statusOfSignal } from './rank.js';
import { Reserve } from './reserve.js';

export const MAX_LOCAL_RANKS = 4096;
export const DEFAULT_GRACE_MS = 2000;
export const DEFAULT_RESTARTS = 3;

export interface JobOptions {
  readonly ranks: number;
  /** An absolute path. */
  readonly script: string;
  readonly args?: readonly string[];
  readonly env?: NodeJS.ProcessEnv;
  readonly tag?: boolean;
  readonly bind?: boolean;
  readonly onFailure?: keyof typeof FAILURE_POLICIES;
  readonly graceMs?: number;
  readonly spares?: number;
  readonly maxRestarts?: number;
}

class Job implements JobControl {
  private readonly sinks = openSinks();
  private readonly policy: FailurePolicy;
  private readonly pmi: PmiServer;
  private readonly cores: number[][] | undefined;
  private readonly reserve: Reserve | undefined;
  private readonly restarts = new Map<number, number>();
  /** With a reserve: the pids of the job's ranks, as of the last exit. Other processes wait, or have been replaced. */
  private lineup: number[] = [];
  private readonly running = new Map<number, Rank>();
  private readonly exits: Exit[] = [];
  private readonly exiting: Promise<void>[] = [];
  private readonly draining: Promise<unknown>[] = [];
  /** The next, harder step in ending the job. */
  private escalation: NodeJS.Timeout | undefined;
  private signalled = false;
  /** Set when something other than a rank ended the job. */
  private imposedStatus: number | undefined;

  constructor(private readonly options: JobOptions) {
    this.policy = FAILURE_POLICIES[options.onFailure ?? 'abort'];
    const restarts = options.onFailure === 'restart';
    if (restarts || options.spares) this.reserve = new Reserve(options.env ?? process.env, restarts);
    const jobId = `ringwire-${process.pid}-${Date.now().toString(36)}`;
    this.pmi = new PmiServer(jobId, options.ranks, () => this.windDown());
    this.cores = options.bind === false ? undefined : shareCores(processes.allowedCores(), options.ranks);
  }

  async run(): Promise<number> {
    for (const stream of [process.stdout, process.stderr])
      stream.on('error', (error: Error) => this.loseOutput(error));
    const handlers = Object.entries(this.signalHandlers());
    for (const [signal, handler] of handlers) process.on(signal, handler);
    try {
      for (let rank = 0; rank < this.options.ranks; rank++) await this.start(rank);
      for (let spare = 0; spare < (this.options.spares ?? 0); spare++)
        await this.start(this.options.ranks + spare, 'spare');
    } catch (error) {
      this.stop('SIGKILL');
      throw RingwireError.from(toFault(error, 'ERR_BOOTSTRAP', `Cannot start ${this.options.ranks} ranks`));
    } finally {
      // The list may grow meanwhile.
      for (const exit of this.exiting) await exit;
      clearTimeout(this.escalation);
      for (const [signal, handler] of handlers) process.off(signal, handler);
      await Promise.all(this.draining);
    }
    const exits = this.exits.filter((exit) => this.isRank(exit.rank, exit.pid));
    return this.imposedStatus ?? this.policy.status(exits.sort((a, b) => Number(a.time - b.time)));
  }

  windDown(): void {
    this.escalation ??= this.afterGrace(() => {
      this.say(`stopping ${listRanks([...this.running.keys()])}`);
      this.stop('SIGTERM');
    });
  }

  restart(rank: number): void {
    const count = (this.restarts.get(rank) ?? 0) + 1;
    const limit = this.options.maxRestarts ?? DEFAULT_RESTARTS;
    if (this.lineup.length === 0) return this.windDown();
    if (!this.hasRanks() || count > limit) return;
    this.restarts.set(rank, count);
    this.say(`restarting rank ${rank} (${count} of ${limit} times)`);
    this.exiting.push(
      this.start(rank, 'replacement').catch((error: Error) =>
        this.say(`cannot restart rank ${rank}: ${error.message}`),
      ),
    );
  }

  private isRank(rank: number, pid: number): boolean {
    return this.lineup.length > 0 ? this.lineup.includes(pid) : rank < this.options.ranks;
  }

  private hasRanks(): boolean {
    return [...this.running].some(([rank, { pid }]) => this.isRank(rank, pid));
  }

  private async start(rank: number, role?: 'spare' | 'replacement'): Promise<void> {
    const { script, args = [], tag, ranks } = this.options;
    const env = {
      ...(this.reserve?.env ?? this.options.env ?? process.env),
      ...(role && { RINGWIRE_ROLE: role }),
    };
    const started = await Rank.start({
      rank,
      script,
      args,
      env,
      cores: this.cores?.[rank],
      tag: tag ? `[${String(rank).padStart(String(ranks - 1).length)}] ` : '',
      pmi: this.pmi,
      sinks: this.sinks,
    });
    this.running.set(rank, started);
    this.draining.push(started.drained);
    this.exiting.push(started.exited.then((exit) => this.onExit(exit, started)));
  }

  private async onExit(exit: Exit, rank: Rank): Promise<void> {
    this.running.delete(exit.rank);
    this.exits.push(exit);
    if (exit.rank < this.options.ranks)
      this.pmi.loseRank(exit.rank, `${describeExit(exit)} before the job had formed`);
    if (this.reserve) {
      this.lineup = await this.reserve.ranksAmong(
        [...this.exits, ...this.running.values()].map(({ pid }) => pid),
      );
      if (this.running.size > 0 && !this.hasRanks()) this.windDown();
    }
    if (exit.status === 0 || this.signalled) return;
    this.draining.push(rank.drained.then(() => this.say(`rank ${exit.rank} ${describeExit(exit)}`)));
    this.policy.onFailure(this, exit);
  }

  /** Ranks have sessions of their own, so the terminal's signals reach them only through here. */
  private signalHandlers(): Record<string, (signal: NodeJS.Signals) => void> {
    const interrupt = (signal: NodeJS.Signals): void => {
      this.stop(signal === 'SIGINT' && this.signalled ? 'SIGKILL' : signal);
      this.imposedStatus ??= statusOfSignal(signal);
    };
    return {
      SIGINT: interrupt,
      SIGTERM: interrupt,
      SIGHUP: interrupt,
      SIGTSTP: () => {
        this.signalAll('SIGSTOP');
        process.kill(process.pid, 'SIGSTOP');
      },
      SIGCONT: (signal) => this.signalAll(signal),
    };
  }

  /** The reader has left, as `head` does, or the disk is full. */
  private loseOutput(error: Error): void {
    if (this.imposedStatus !== undefined) return;
    const readerLeft = errnoOf(error) === 'EPIPE';
    this.imposedStatus = readerLeft ? statusOfSignal('SIGPIPE') : 1;
    if (!readerLeft) this.say(`cannot write the job's output: ${error.message}`);
    this.stop('SIGTERM');
  }

  private stop(signal: NodeJS.Signals): void {
    this.signalAll(signal);
    if (this.signalled || this.running.size === 0) return;
    this.signalled = true;
    clearTimeout(this.escalation);
    this.escalation = this.afterGrace(() => this.signalAll('SIGKILL'));
  }

  private afterGrace(action: () => void): NodeJS.Timeout {
    return setTimeout(action, this.options.graceMs ?? DEFAULT_GRACE_MS);
  }

  private signalAll(signal: NodeJS.Signals): void {
    for (const rank of this.running.values()) rank.signal(signal);
  }

  private say(message: string): void {
    void this.sinks.stderr.write(this, '', Buffer.from(`ringwire: ${message}\n`));
  }
}

/** Runs a script as several ranks on this host, passing on their output. Resolves to the job's exit status. */
export function runJob(options: JobOptions): Promise<number> {
  return new Job(options).run();
}
