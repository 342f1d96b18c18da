/** Applies `fabricConfig` and `virtualFabric` to this host. Loaded only when one of them is set. */
import { readFileSync, statSync } from 'node:fs';
import { hostname } from 'node:os';

import { messageOf, RingwireError } from '../../../errors.js';
import { log } from '../../../log.js';
import type { Settings } from '../../../settings.js';
import { choosePorts, FULL_MEMBER } from '../choice.js';
import { attribute, listPorts, type PortId, portName } from '../ports.js';
import { FabricError, parseFabricConfig } from './config.js';
import { type Identity, type Membership, PortGroups } from './membership.js';
import { resolveFabric } from './resolve.js';
import type { Standing } from './standing.js';

const MAX_FILE_BYTES = 16 * 2 ** 20;

export interface FabricPort {
  readonly name: string;
  readonly description: string;
  readonly membership: Exclude<Membership, 'unknown'>;
  readonly rack: string | undefined;
}

export interface Fabric {
  readonly name: string;
  readonly instances: readonly string[];
  readonly pkey: number;
  readonly serviceLevel: number;
  /** Undefined if unlimited. */
  readonly maxMtu: number | undefined;
  /** The ports that this rank would use. */
  readonly ports: readonly FabricPort[];
}

function readSource(path: string): string {
  try {
    const status = statSync(path);
    if (!status.isFile() || status.size > MAX_FILE_BYTES)
      throw new Error('it is not a file of at most 16 MiB');
    return new TextDecoder().decode(readFileSync(path));
  } catch (error) {
    throw new FabricError(
      `cannot be read on ${hostname()}: ${messageOf(error)}. Set fabricConfig to a copy that every host can read.`,
    );
  }
}

function readIdentity({ device, port }: PortId, sysfs: string): Identity {
  const read = (name: string): string => attribute(`${sysfs}/class/infiniband/${device}/${name}`);
  const number = (name: string): bigint => BigInt(`0x0${read(name).replaceAll(':', '')}`);
  const gid = number(`ports/${port}/gids/0`);
  return {
    description: read('node_desc'),
    port,
    systemImageGuid: number('sys_image_guid'),
    nodeGuid: number('node_guid'),
    portGuid: BigInt.asUintN(64, gid),
    subnetPrefix: gid >> 64n,
  };
}

function survey(source: string, settings: Settings, sysfs: string): Fabric {
  const { devices, gidIndex, rackGroups } = settings;
  const all = listPorts({ gidIndex, sysfs });
  const usable = choosePorts(all, { devices, gidIndex }).chosen;
  const subnets = usable.map((port) => readIdentity(port, sysfs).subnetPrefix);
  const resolved = resolveFabric(parseFabricConfig(source), subnets, settings);
  const [{ fabric, pkey, serviceLevel }] = resolved;
  const { chosen } = choosePorts(all, { devices, gidIndex, pkey });
  const ports = (chosen.length > 0 ? chosen : usable).map((port): FabricPort => {
    const identity = readIdentity(port, sysfs);
    const own =
      resolved.find(({ instance }) => instance.subnetPrefix === identity.subnetPrefix) ?? resolved[0];
    const groups = new PortGroups(own.instance, identity);
    const inFile = groups.membershipOf(own.fabric);
    // The port's table of keys settles what the file leaves open, and can only take rights away.
    const inTable = chosen.length === 0 ? 'none' : port.pkey & FULL_MEMBER ? 'full' : 'limited';
    const membership = inTable !== 'none' && (inFile === 'none' || inFile === 'limited') ? inFile : inTable;
    return {
      name: portName(port),
      description: identity.description,
      membership,
      rack: groups.rack(rackGroups),
    };
  });
  const maxMtu = Math.min(...resolved.map((each) => each.fabric.maxMtu));
  const instances = resolved.map(({ instance }) => instance.name);
  return {
    name: fabric.name,
    instances,
    pkey,
    serviceLevel,
    maxMtu: maxMtu < Infinity ? maxMtu : undefined,
    ports,
  };
}

export function readFabric(settings: Settings, sysfs = '/sys'): Fabric {
  const { fabricConfig } = settings;
  if (fabricConfig === undefined) {
    const message = `The setting virtualFabric needs fabricConfig as well: the path of the Fabric Manager's opafm.xml.`;
    throw new RingwireError('ERR_CONFIG', message);
  }
  try {
    return survey(readSource(fabricConfig), settings, sysfs);
  } catch (error) {
    if (!(error instanceof FabricError)) throw error;
    throw new RingwireError('ERR_CONFIG', `The fabric file ${fabricConfig} ${error.message}`);
  }
}

/** The settings with the fabric's values in them, and what this rank's card says of it. */
export function applyFabric(
  settings: Settings,
  fabric = readFabric(settings),
): { settings: Settings; standing: Standing } {
  const { name, pkey, serviceLevel, maxMtu = Infinity, ports } = fabric;
  if (settings.debug) log(`virtual fabric: ${JSON.stringify(fabric)}`);
  const least = (['none', 'limited'] as const).find((kind) => ports.some((port) => port.membership === kind));
  return {
    settings: { ...settings, pkey, serviceLevel, mtu: Math.min(settings.mtu, maxMtu) },
    standing: { fabric: name, membership: least ?? 'full', rack: ports.find(({ rack }) => rack)?.rack },
  };
}
