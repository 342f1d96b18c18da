/** What sysfs says of this host's RDMA ports. Reading it needs no libibverbs. */
import { readdirSync, readFileSync } from 'node:fs';
import { SocketAddress } from 'node:net';

export interface Gid {
  readonly index: number;
  /** As an IPv6 address, such as `::ffff:192.0.2.1`. */
  readonly address: string;
  /** RoCE's version. InfiniBand counts as 1. */
  readonly version: 1 | 2;
}

export interface Port {
  readonly device: string;
  readonly port: number;
  /** Such as ACTIVE, INIT or DOWN. */
  readonly state: string;
  /** InfiniBand (also for Omni-Path) or Ethernet; iWARP and others have no queue pairs that ringwire can use. */
  readonly linkLayer: string;
  readonly gigabits: number;
  /** From this process's cores, as the kernel gives NUMA distances. 0 where it is not known. */
  readonly distance: number;
  /** Without the empty entries. */
  readonly gids: readonly Gid[];
  /** By index. */
  readonly pkeys: readonly number[];
}

export type PortId = Pick<Port, 'device' | 'port'>;

const SYSFS = '/sys';
/** Queue pairs can use no GID past this one. */
const LAST_GID = 255;
/** Entries are given out from the lowest, so after a routable one a gap this long ends the table. */
const GID_GAP = 32;

export function portName({ device, port }: PortId): string {
  return `${device}:${port}`;
}

/** Empty entries of a table, and attributes that a driver lacks, fail to read. */
export function attribute(path: string): string {
  try {
    return readFileSync(path, 'latin1').trim();
  } catch {
    return '';
  }
}

function entries(folder: string): string[] {
  try {
    return readdirSync(folder).sort((a, b) => a.localeCompare(b, 'en', { numeric: true }));
  } catch {
    return [];
  }
}

function folderOf({ device, port }: PortId, sysfs: string): string {
  return `${sysfs}/class/infiniband/${device}/ports/${port}`;
}

export function isLinkLocal({ address }: Gid): boolean {
  return /^(fe[89ab].:|::ffff:169\.254\.)/.test(address);
}

function readGids(folder: string, linkLayer: string, atLeast: number): Gid[] {
  const gids: Gid[] = [];
  for (let index = 0, last = LAST_GID; index <= Math.max(last, atLeast); index++) {
    const text = attribute(`${folder}/gids/${index}`);
    if (/^((fe80)?[0:]*)$/.test(text)) continue;
    const { address } = new SocketAddress({ address: text, family: 'ipv6' });
    const gid: Gid = {
      index,
      address,
      version: attribute(`${folder}/gid_attrs/types/${index}`) === 'RoCE v2' ? 2 : 1,
    };
    gids.push(gid);
    if (linkLayer === 'InfiniBand' || !isLinkLocal(gid)) last = Math.min(LAST_GID, index + GID_GAP);
  }
  return gids;
}

function distanceTo(node: string, cores: readonly number[], sysfs: string): number {
  const folder = `${sysfs}/devices/system/node`;
  const distances = attribute(`${folder}/node${node}/distance`);
  if (distances === '' || cores.length === 0) return 0;
  const nodes = entries(folder).filter((name) => /^node\d+$/.test(name));
  const own = new Set(cores.map((core) => `cpu${core}`));
  const near = distances
    .split(' ')
    .filter((_, i) => entries(`${folder}/${nodes[i]}`).some((name) => own.has(name)));
  return near.length === 0 ? 0 : Math.min(...near.map(Number));
}

export interface PortQuery {
  /** The cores that distances are measured from. */
  readonly cores?: readonly number[];
  /** A GID to read even if it is far past the others. */
  readonly gidIndex?: number;
  readonly sysfs?: string;
}

export function readPort(id: PortId, { cores = [], gidIndex = 0, sysfs = SYSFS }: PortQuery = {}): Port {
  const folder = folderOf(id, sysfs);
  const device = `${sysfs}/class/infiniband/${id.device}`;
  const state = attribute(`${folder}/state`).replace(/^\d+: /, '');
  const linkLayer = attribute(`${device}/node_type`).endsWith('RNIC')
    ? 'iWARP'
    : attribute(`${folder}/link_layer`);
  return {
    device: id.device,
    port: id.port,
    state,
    linkLayer,
    gigabits: parseFloat(attribute(`${folder}/rate`)) || 0,
    distance: distanceTo(attribute(`${device}/device/numa_node`), cores, sysfs),
    gids: state === 'ACTIVE' ? readGids(folder, linkLayer, gidIndex) : [],
    pkeys: entries(`${folder}/pkeys`).map((index) => Number(attribute(`${folder}/pkeys/${index}`))),
  };
}

/** Every port of every RDMA device, usable or not. */
export function listPorts(query: PortQuery = {}): Port[] {
  const devices = `${query.sysfs ?? SYSFS}/class/infiniband`;
  return entries(devices).flatMap((device) =>
    entries(`${devices}/${device}/ports`).map((port) => readPort({ device, port: Number(port) }, query)),
  );
}

const ERROR_COUNTER = /err|discard|drop|downed|timeout|retry|retrans|out_of_|duplicate|nak/i;

/** The counters of a port that count something going wrong, since the driver was loaded. */
export function readErrorCounters(id: PortId, sysfs = SYSFS): Record<string, number> {
  const counters = ['counters', 'hw_counters'].flatMap((kind) => {
    const folder = `${folderOf(id, sysfs)}/${kind}`;
    const names = entries(folder).filter((name) => ERROR_COUNTER.test(name));
    return names.map((name): [string, number] => [name, parseInt(attribute(`${folder}/${name}`), 10)]);
  });
  return Object.fromEntries(counters.filter(([, count]) => !Number.isNaN(count)));
}
