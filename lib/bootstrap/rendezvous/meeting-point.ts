/** Where rank 0 listens, and how the others get there. */
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { lookup } from 'node:dns/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';

import { errnoOf, messageOf, RingwireError } from '../../errors.js';
import { log } from '../../log.js';
import { native } from '../../native/core.js';
import type { Connection } from '../../net/connection.js';
import { dial } from '../../net/dial.js';
import { bindEverywhere } from '../../net/listener.js';
import type { Settings } from '../../settings.js';
import { RAISE_DEADLINE, startTimer } from '../deadline.js';
import { LOOPBACK, type RendezvousLauncher } from '../detect-launcher.js';

/** Above the kernel's ephemeral ports. */
const DERIVED_RANGE = [61000, 65535] as const;
const DERIVED_PORTS = 4;
const ATTEMPT_MS = 15_000;
const MAX_RETRY_MS = 1000;

/** Rank 0 takes the first of these that is free, and the others try them all. */
export function portsOf({ port, job }: RendezvousLauncher, range: Settings['portRange']): number[] {
  if (port !== undefined) return [port];
  const [first, last] = range ?? DERIVED_RANGE;
  const digest = createHash('sha256').update(job).digest();
  const derive = (_: unknown, i: number): number => first + (digest.readUInt32LE(4 * i) % (last - first + 1));
  return [...new Set(Array.from({ length: DERIVED_PORTS }, derive))];
}

/** Judged by the text alone: a host's own name often maps to 127.0.1.1 there, and to its real address elsewhere. */
export function loopbackOf(host: string): string | undefined {
  if (host.toLowerCase() === 'localhost') return LOOPBACK;
  return /^(127(\.\d+){3}|::1)$/.test(host) ? host : undefined;
}

/** Returns a bound socket, or undefined if every port is taken. */
export function bindMeetingPoint(host: string, ports: readonly number[]): number | undefined {
  const loopback = loopbackOf(host);
  for (const port of ports) {
    let socket: number | undefined;
    try {
      socket = loopback ? native.bind(loopback, port, true) : bindEverywhere(port, true);
      // Two sockets may bind a reusable port. Only listening settles who has it.
      native.listen(socket, 1);
      return socket;
    } catch (error) {
      if (socket !== undefined) native.release(socket);
      if (errnoOf(error) !== 'EADDRINUSE') throw error;
    }
  }
  return undefined;
}

/** Slurm's name for a node need not be a host name. */
async function slurmAddressOf(node: string, signal: AbortSignal): Promise<string> {
  const { stdout } = await promisify(execFile)('scontrol', ['show', 'node', node], { signal });
  return /\bNodeAddr=(\S+)/.exec(stdout)?.[1] ?? node;
}

async function resolve({ host, name }: RendezvousLauncher, signal: AbortSignal): Promise<string[]> {
  const found = await lookup(loopbackOf(host) ?? host, { all: true }).catch(async (error: unknown) => {
    if (name !== 'srun') throw error;
    return lookup(await slurmAddressOf(host, signal), { all: true });
  });
  return [...new Set(found.map(({ address }) => address))];
}

export interface Approach {
  readonly launcher: RendezvousLauncher;
  readonly ports: readonly number[];
  readonly key: Uint8Array;
  readonly secretSource: string;
  readonly settings: Settings;
}

/** Keeps trying until the deadline: rank 0 may start last, and its name may not resolve until it has. */
export function reachRankZero({
  launcher,
  ports,
  key,
  secretSource,
  settings,
}: Approach): Promise<Connection> {
  const place = `rank 0 at ${launcher.host} port ${ports.join(' or ')}`;
  const otherSecret =
    `the listener there does not share this rank's secret (from ${secretSource}). Set RINGWIRE_SECRET ` +
    'to the same text for every rank, and give each job its own port';
  const search = new AbortController();
  const { signal } = search;
  const timers: NodeJS.Timeout[] = [];
  let obstacle = 'no answer';
  let addresses: Promise<string[]> | undefined;

  async function attempt(port: number): Promise<Connection> {
    // The ports share a look-up, but the next round makes its own: the name may have moved.
    const hosts = await (addresses ??= resolve(launcher, signal).finally(() => (addresses = undefined)));
    const patience = new AbortController();
    const giveUp = (): void => patience.abort();
    signal.throwIfAborted();
    signal.addEventListener('abort', giveUp);
    const timer = setTimeout(giveUp, ATTEMPT_MS);
    try {
      const options = { key, silenceMs: settings.hostSilenceMs, signal: patience.signal };
      return (
        await dial(
          hosts.map((host) => ({ host, port })),
          options,
        )
      ).connection;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', giveUp);
    }
  }

  return new Promise<Connection>((found, reject) => {
    const fail = (message: string): void => reject(new RingwireError('ERR_BOOTSTRAP', message, [0]));
    async function keepTrying(port: number): Promise<void> {
      for (let pause = 5; !signal.aborted; pause = Math.min(1.25 * pause, MAX_RETRY_MS)) {
        try {
          const connection = await attempt(port);
          return signal.aborted ? connection.close() : found(connection);
        } catch (error) {
          if (errnoOf(error) === 'EACCES') obstacle = otherSecret;
          else if (obstacle !== otherSecret) obstacle = messageOf(error);
        }
        // One of several ports may well be another job's.
        if (obstacle === otherSecret && ports.length === 1) return fail(`Cannot join ${place}: ${obstacle}.`);
        await sleep(pause, undefined, { signal }).catch(() => undefined);
      }
    }
    timers.push(
      startTimer(settings.warnAfterMs, () =>
        log(`rank ${launcher.rank} is waiting for ${place}: ${obstacle}.`),
      ),
      startTimer(settings.initTimeoutMs, () =>
        fail(
          `After ${settings.initTimeoutMs / 1000} s, ${place} never came: ${obstacle}. Check that it ` +
            `started, that the address is its host's, and that no firewall blocks the port. ${RAISE_DEADLINE}`,
        ),
      ),
    );
    for (const port of ports) void keepTrying(port);
  }).finally(() => {
    search.abort();
    timers.forEach(clearTimeout);
  });
}
