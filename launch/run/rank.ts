import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import type { Duplex, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';

import { processes } from '../../lib/native/process.js';
import { LIFELINE_FD, PMI_FD } from './descriptors.js';
import { forwardLines, type Sinks } from './output.js';
import type { PmiServer } from './pmi-server.js';

const PRELOAD = new URL('rank-preload.js', import.meta.url).href;

/** A killed rank cannot say when it died, and its peers may notice and exit before the launcher hears of it. */
const UNANNOUNCED_LEAD_NS = 100_000_000n;

export interface RankOptions {
  readonly rank: number;
  readonly script: string;
  readonly args: readonly string[];
  readonly env: NodeJS.ProcessEnv;
  readonly cores: readonly number[] | undefined;
  readonly tag: string;
  readonly pmi: PmiServer;
  readonly sinks: Sinks;
}

export interface Exit {
  readonly rank: number;
  readonly pid: number;
  /** As a shell gives it: 128 plus the signal's number, if there was one. */
  readonly status: number;
  readonly signal: NodeJS.Signals | null;
  /** When it began, on the host's monotonic clock. */
  readonly time: bigint;
}

export function statusOfSignal(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}

export function describeExit({ status, signal }: Exit): string {
  return signal ? `was killed by ${signal}` : `exited with status ${status}`;
}

/** A child inherits its cores, so all its threads are bound from the start. */
export function onCores<T>(cores: readonly number[] | undefined, start: () => T): T {
  if (!cores) return start();
  const own = processes.allowedCores();
  processes.setAllowedCores(cores);
  try {
    return start();
  } finally {
    processes.setAllowedCores(own);
  }
}

/** One rank's process. It leads a process group, which holds whatever it starts and ends with it. */
export class Rank {
  readonly exited: Promise<Exit>;
  /** All its output has been passed on. */
  readonly drained: Promise<unknown>;
  private gone = false;

  private constructor(
    private readonly child: ChildProcess,
    { rank, tag, pmi, sinks }: RankOptions,
  ) {
    pmi.serve(rank, child.stdio[PMI_FD] as Duplex);
    this.exited = this.awaitExit(rank);
    this.drained = Promise.all(
      (['stdout', 'stderr'] as const).map((name) =>
        forwardLines(child[name] as Readable, sinks[name], tag, () => this.gone),
      ),
    );
  }

  static async start(options: RankOptions): Promise<Rank> {
    const { rank, script, args, env, cores, pmi } = options;
    const variables = {
      PMI_FD: `${PMI_FD}`,
      PMI_RANK: `${rank}`,
      PMI_SIZE: `${pmi.size}`,
      PMI_JOBID: pmi.jobId,
    };
    const child = onCores(cores, () =>
      spawn(process.execPath, [`--import=${PRELOAD}`, script, ...args], {
        env: { ...env, ...variables },
        stdio: [rank === 0 ? 'inherit' : 'ignore', 'pipe', 'pipe', 'pipe', 'pipe'],
        detached: true,
      }),
    );
    await once(child, 'spawn');
    return new Rank(child, options);
  }

  get pid(): number {
    return Number(this.child.pid);
  }

  signal(signal: NodeJS.Signals): void {
    try {
      if (!this.gone) process.kill(-this.pid, signal);
    } catch {
      // The group is empty already.
    }
  }

  private async awaitExit(rank: number): Promise<Exit> {
    const announcement = text(this.child.stdio[LIFELINE_FD] as Readable).catch(() => '');
    const [code, signal] = (await once(this.child, 'exit')) as [number, NodeJS.Signals | null];
    const noticed = process.hrtime.bigint();
    this.signal('SIGKILL');
    this.gone = true;
    const announced = /^\d+/.exec(await announcement);
    this.child.stdio[PMI_FD]?.destroy();
    return {
      rank,
      pid: this.pid,
      status: signal ? statusOfSignal(signal) : code,
      signal,
      time: announced ? BigInt(announced[0]) : noticed - UNANNOUNCED_LEAD_NS,
    };
  }
}
