/** Which ports, GIDs and partition keys to use. Everything here is pure. */
import { type Gid, isLinkLocal, type Port, type PortId, portName } from './ports.js';

/** Keeps a card's size constant. */
const MAX_CARD_PORTS = 8;
export const FULL_MEMBER = 0x8000;

export interface Wishes {
  /** `mlx5_0` or `mlx5_0:2`, in order of preference. */
  readonly devices?: readonly string[];
  readonly gidIndex?: number;
  readonly pkey?: number;
}

export interface CardPort extends PortId {
  /** Only ports with the same one can reach each other: InfiniBand, or RoCE with its version and IP family. */
  readonly network: string;
  readonly distance: number;
}

export interface ChosenPort extends CardPort {
  readonly gid: Gid;
  readonly pkey: number;
  readonly pkeyIndex: number;
}

export interface Choice {
  /** The best first. */
  readonly chosen: readonly ChosenPort[];
  /** Why each of the others is not used. */
  readonly refused: readonly string[];
}

export function hexKey(pkey: number): string {
  return `0x${pkey.toString(16).padStart(4, '0')}`;
}

/** Sorts by the first score in which two items differ, the lowest first. */
function ranked<T>(items: readonly T[], scores: (item: T) => (number | boolean)[]): T[] {
  const scored = items.map((item) => ({ item, scores: scores(item).map(Number) }));
  scored.sort((a, b) => a.scores.map((score, i) => score - b.scores[i]).find(Boolean) ?? 0);
  return scored.map(({ item }) => item);
}

function isIpv4({ address }: Gid): boolean {
  return address.startsWith('::ffff:');
}

/** On RoCE: routable before link-local, then version 2 before 1, then IPv4 before IPv6. */
export function chooseGid({ gids, linkLayer }: Port, gidIndex?: number): Gid | undefined {
  if (gidIndex !== undefined) return gids.find(({ index }) => index === gidIndex);
  if (linkLayer === 'InfiniBand') return gids[0];
  return ranked(gids, (gid) => [isLinkLocal(gid), -gid.version, !isIpv4(gid)])[0];
}

/** The key's index, or -1. A table may hold it twice, and full membership is the better. */
export function findPkey(pkeys: readonly number[], pkey: number | undefined): number {
  if (pkey === undefined) return pkeys.findIndex((key) => (key & ~FULL_MEMBER) !== 0);
  const full = pkeys.indexOf(pkey | FULL_MEMBER);
  return full >= 0 ? full : pkeys.indexOf(pkey & ~FULL_MEMBER);
}

/** How the port would be used, or why it cannot be. */
export function addressPort(port: Port, { gidIndex, pkey }: Wishes): ChosenPort | string {
  const name = portName(port);
  if (port.linkLayer !== 'InfiniBand' && port.linkLayer !== 'Ethernet') {
    return `${name} is neither InfiniBand, Omni-Path nor RoCE (it is ${port.linkLayer})`;
  }
  if (port.state !== 'ACTIVE') {
    return `${name} is ${port.state} (check ${port.state === 'DOWN' ? 'its cable and interface' : 'the subnet manager'})`;
  }
  const gid = chooseGid(port, gidIndex);
  if (!gid && port.gids.length === 0) return `${name} has no GID (give its interface an IP address)`;
  if (!gid) {
    return `${name} has no GID ${gidIndex} (set gidIndex to one of ${port.gids.map(({ index }) => index).join(', ')}, or unset it)`;
  }
  const pkeyIndex = findPkey(port.pkeys, pkey);
  if (pkeyIndex < 0) {
    const held =
      port.pkeys
        .filter((key) => key & ~FULL_MEMBER)
        .map(hexKey)
        .join(', ') || 'no key';
    return `${name} is not in ${pkey === undefined ? 'any partition' : `partition ${hexKey(pkey)}`} (its table has ${held}: change pkey, or have the port added)`;
  }
  const family = gid.version === 1 ? 'v1' : `v2 IPv${isIpv4(gid) ? 4 : 6}`;
  const network = port.linkLayer === 'InfiniBand' ? port.linkLayer : `RoCE ${family}`;
  const { device, distance } = port;
  return { device, port: port.port, network, distance, gid, pkey: port.pkeys[pkeyIndex], pkeyIndex };
}

export function isNamed(port: PortId, name: string): boolean {
  return name === port.device || name === portName(port);
}

/**
 * The ports in `devices`, in that order. Without it, those of the host's best fabric, the nearest first: a slow
 * port for management would hold up every slice that was striped behind one of its own.
 */
export function choosePorts(ports: readonly Port[], wishes: Wishes): Choice {
  const { devices } = wishes;
  const named = devices
    ? [...new Set(devices.flatMap((name) => ports.filter((port) => isNamed(port, name))))]
    : ports;
  const refused: string[] = [];
  const usable = named.flatMap((port) => {
    const choice = addressPort(port, wishes);
    if (typeof choice !== 'string') return [{ ...port, choice }];
    refused.push(choice);
    return [];
  });
  if (devices) {
    return {
      chosen: usable.slice(0, MAX_CARD_PORTS).map(({ choice }) => ({ ...choice, distance: 0 })),
      refused,
    };
  }
  type Usable = (typeof usable)[number];
  const grade = ({ linkLayer, gigabits, choice }: Usable): (number | boolean)[] => [
    linkLayer !== 'InfiniBand' && isLinkLocal(choice.gid),
    -gigabits,
    linkLayer !== 'InfiniBand',
  ];
  const order = ranked(usable, (port) => [...grade(port), port.distance]);
  const chosen = order
    .filter((port) => String(grade(port)) === String(grade(order[0])))
    .slice(0, MAX_CARD_PORTS);
  for (const port of order.slice(chosen.length)) {
    refused.push(
      `${portName(port)} is a worse choice than ${portName(order[0])} (name it in devices to use it)`,
    );
  }
  return { chosen: chosen.map(({ choice }) => choice), refused };
}

/**
 * A link's rails, as pairs of one port from each card. With `railAffinity` ports of the same name go together,
 * since many fabrics join only those. Pairs that are further from the two ranks' cores than the first are left out.
 */
export function pairPorts(
  first: readonly CardPort[],
  second: readonly CardPort[],
  { rails, railAffinity }: { rails: number; railAffinity: boolean },
): [CardPort, CardPort][] {
  const candidates = first
    .flatMap((a, i) =>
      second.map((b, j) => ({ a, b, distance: a.distance + b.distance, apart: Math.abs(i - j) })),
    )
    .filter(({ a, b }) => a.network === b.network);
  const order = ranked(candidates, ({ a, b, distance, apart }) => [
    railAffinity && portName(a) !== portName(b),
    distance,
    apart,
  ]);
  const pairs: [CardPort, CardPort][] = [];
  for (const { a, b, distance } of order) {
    if (distance <= order[0].distance && pairs.every((pair) => pair[0] !== a && pair[1] !== b))
      pairs.push([a, b]);
  }
  return pairs.slice(0, rails);
}
