import { createHash, randomBytes } from 'node:crypto';
import { readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';

import type { Topology } from '../algorithms/plan.js';
import { createTopology } from '../algorithms/topology.js';
import { errnoOf, RingwireError } from '../errors.js';
import { native } from '../native/core.js';
import { bindEverywhere } from '../net/listener.js';
import type { Settings } from '../settings.js';
import type { Standing } from '../transports/verbs/fabric/standing.js';
import { probeVerbs, type VerbsCard } from '../transports/verbs/index.js';
import { type InterfaceAddress, ownAddresses } from './addresses.js';

/** All that another rank needs to reach this one. Its size does not depend on the job's. */
export interface Card {
  /** For messages only. */
  readonly hostName: string;
  readonly pid: number;
  /** Equal where loopback and abstract sockets are shared: one kernel, one network namespace. */
  readonly machineKey: string;
  /** Equal for ranks that count as one host: the machine and the `hostId` setting. */
  readonly hostKey: string;
  readonly unixName: string;
  readonly loopbackPort: number;
  /** Listened on only when the job spans machines. */
  readonly port: number;
  readonly addresses: readonly InterfaceAddress[];
  readonly firstCore: number;
  readonly cores: number;
  /** The RDMA ports, or why there are none. */
  readonly verbs: VerbsCard | string;
  /** Present with `virtualFabric`. */
  readonly standing?: Standing;
}

/** Bound sockets for the addresses on a card. */
export interface CardSockets {
  readonly unix: number;
  readonly loopback: number;
  readonly everywhere: number;
}

function digest(...parts: string[]): string {
  return createHash('sha256').update(parts.join('\n')).digest('base64url').slice(0, 16);
}

/**
 * Returns the socket and a claim on its port. The port must be reusable, or an earlier job's closed connections would
 * block it for a minute. But two ranks can bind a reusable port until one listens, so a local name settles who has it.
 */
function claimPort(port: number): [socket: number, claim: number] {
  const claim = native.bind(`@ringwire-port-${port}`, 0, false);
  try {
    return [bindEverywhere(port, true), claim];
  } catch (error) {
    native.release(claim);
    throw error;
  }
}

/** The first of the descriptors is the socket. */
function bindInRange(range: Settings['portRange']): number[] {
  if (!range) return [bindEverywhere(0, false)];
  const [first, last] = range;
  const length = last - first + 1;
  for (let tried = 0; tried < length; tried++) {
    try {
      // Ranks start at different ports, so that they do not all try the same ones.
      return claimPort(first + ((process.pid + tried) % length));
    } catch (error) {
      if (errnoOf(error) !== 'EADDRINUSE') throw error;
    }
  }
  throw new RingwireError(
    'ERR_CONFIG',
    `Every port of portRange ${first}-${last} is in use on ${hostname()}. Each rank needs one: widen the range.`,
  );
}

/** Pushes each socket that it opens to `opened`, for the caller to close if anything fails. */
export function createCard(
  settings: Settings,
  opened: number[],
  standing?: Standing,
): { card: Card; sockets: CardSockets } {
  const keep = (socket: number): number => (opened.push(socket), socket);
  const unixName = `@ringwire-${randomBytes(12).toString('hex')}`;
  const sockets = {
    unix: keep(native.bind(unixName, 0, false)),
    loopback: keep(native.bind('127.0.0.1', 0, false)),
    everywhere: bindInRange(settings.portRange).map(keep)[0],
  };
  // A peer may dial as soon as it has the card, before the control thread is there to accept.
  for (const socket of [sockets.unix, sockets.loopback]) native.listen(socket, settings.listenBacklog);
  const machineKey = digest(
    readFileSync('/proc/sys/kernel/random/boot_id', 'latin1'),
    readlinkSync('/proc/self/ns/net'),
  );
  const cores = native.allowedCores();
  const card = {
    hostName: settings.hostId ?? (process.env.NODE_NAME || hostname()),
    pid: process.pid,
    machineKey,
    // Ranks of different users cannot share memory.
    hostKey: digest(machineKey, settings.hostId ?? '', String(process.geteuid?.())),
    unixName,
    loopbackPort: native.localPort(sockets.loopback),
    port: native.localPort(sockets.everywhere),
    addresses: ownAddresses(settings.interfaces),
    firstCore: cores[0],
    cores: cores.length,
    verbs: probeVerbs(settings),
    ...(standing && { standing }),
  };
  return { card, sockets };
}

export function topologyOf(cards: readonly Card[]): Topology {
  return createTopology(
    cards.map((card) => card.hostKey),
    cards.map((card) => card.standing?.rack ?? ''),
  );
}

/** The most of these ranks that share a core, anywhere. */
export function ranksPerCoreOf(cards: readonly Card[]): number {
  const sharing = new Map<string, number>();
  return cards.reduce((most, { machineKey, firstCore, cores }) => {
    const key = `${machineKey} ${firstCore}`;
    const ranks = (sharing.get(key) ?? 0) + 1;
    sharing.set(key, ranks);
    return Math.max(most, Math.ceil(ranks / cores));
  }, 1);
}
