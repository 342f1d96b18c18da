/** From a virtual fabric's name to what queue pairs need. Pure. */
import { FULL_MEMBER, hexKey } from '../choice.js';
import { FabricError, type Instance, type Qos, type VirtualFabric } from './config.js';

export interface FabricWishes {
  readonly virtualFabric?: string;
  readonly pkey?: number;
  readonly serviceLevel?: number;
}

export interface Resolved {
  readonly instance: Instance;
  readonly fabric: VirtualFabric;
  readonly pkey: number;
  readonly serviceLevel: number;
}

/** The instances that manage these subnets; failing that, those that are started; failing that, all. */
function instancesFor(instances: readonly Instance[], subnetPrefixes: readonly bigint[]): Instance[] {
  const started = instances.filter((instance) => instance.started);
  const running = started.length > 0 ? started : [...instances];
  const managing = running.filter(({ subnetPrefix }) => subnetPrefixes.some((own) => own === subnetPrefix));
  return managing.length > 0 ? managing : running;
}

/** Undefined where QoS is off. */
function qosOf({ qosGroups }: Instance, { name, qosGroup, ownQos }: VirtualFabric): Qos | undefined {
  if (qosGroup === undefined) return ownQos.enabled ? ownQos : undefined;
  const group = qosGroups.find((qos) => qos.enabled && qos.name === qosGroup);
  if (group) return group;
  const state = qosGroups.some((qos) => qos.name === qosGroup) ? 'disabled' : 'not defined';
  throw new FabricError(`puts the virtual fabric ${name} in the QOS group ${qosGroup}, which is ${state}.`);
}

/**
 * Undefined where the subnet manager chooses. It gives out the lowest free levels in the file's order, and one to
 * all fabrics without QoS. So theirs is certain to be 0 only if no other fabric has that or is served earlier.
 */
function serviceLevelOf(instance: Instance, fabric: VirtualFabric): number | undefined {
  const qos = qosOf(instance, fabric);
  if (qos) return qos.baseSl;
  const all = instance.fabrics.filter(({ enabled }) => enabled).map((other) => qosOf(instance, other));
  const taken = all.some((other) => other?.baseSl === 0 || other?.multicastSl === 0);
  const served = all.slice(0, all.indexOf(undefined)).some((other) => other?.baseSl === undefined);
  return taken || served ? undefined : 0;
}

function resolveIn(instance: Instance, named: readonly VirtualFabric[], wishes: FabricWishes): Resolved {
  const { name } = named[0];
  const refuse = (problem: string): never => {
    throw new FabricError(`${problem}.`);
  };
  const [fabric, twin] = named.filter(({ enabled }) => enabled);
  if (!fabric) refuse(`has the virtual fabric ${name} disabled. Choose another, or have it enabled`);
  if (twin) refuse(`defines the virtual fabric ${name} twice`);
  if (fabric.standby)
    refuse(
      `has the virtual fabric ${name} on standby, so it passes no traffic. Choose another, or have it activated`,
    );
  const pkey =
    fabric.pkey ??
    refuse(
      `gives the virtual fabric ${name} no fixed PKey. Have a <PKey> added, or set pkey and serviceLevel ` +
        'to what `opareport -o vfinfo` shows, without fabricConfig and virtualFabric',
    );
  if (wishes.pkey !== undefined && (wishes.pkey & ~FULL_MEMBER) !== pkey)
    refuse(
      `gives the virtual fabric ${name} PKey ${hexKey(pkey)}, but pkey is ${hexKey(wishes.pkey)}. Unset pkey`,
    );
  const fixed = serviceLevelOf(instance, fabric);
  const serviceLevel =
    wishes.serviceLevel ??
    fixed ??
    refuse(
      `leaves the service level of the virtual fabric ${name} to the subnet manager. ` +
        'Set serviceLevel to the SL that `opareport -o vfinfo` shows for it',
    );
  if (fixed !== undefined && fixed !== serviceLevel)
    refuse(
      `gives the virtual fabric ${name} SL ${fixed}, but serviceLevel is ${serviceLevel}. Unset serviceLevel`,
    );
  return { instance, fabric, pkey, serviceLevel };
}

function describeAbsence(
  all: readonly Instance[],
  used: readonly Instance[],
  name: string | undefined,
): string {
  const active = used.flatMap(({ fabrics }) => fabrics.filter((fabric) => fabric.enabled && !fabric.standby));
  const choices = `Its active fabrics are: ${[...new Set(active.map((fabric) => fabric.name))].join(', ') || 'none'}.`;
  if (name === undefined) return `needs the setting virtualFabric as well. ${choices}`;
  const owner = all.find(({ fabrics }) => fabrics.some((fabric) => fabric.name === name));
  if (!owner) return `has no virtual fabric ${name}. ${choices}`;
  const why = owner.started ? "manages another subnet than this host's" : 'is not started';
  return `has the virtual fabric ${name} only in the instance ${owner.name}, which ${why}. ${choices}`;
}

/** The fabric in each instance that has it and is this host's. They agree on the key and the service level. */
export function resolveFabric(
  instances: readonly Instance[],
  subnetPrefixes: readonly bigint[],
  wishes: FabricWishes,
): Resolved[] {
  const used = instancesFor(instances, subnetPrefixes);
  const resolved = used.flatMap((instance) => {
    const named = instance.fabrics.filter(({ name }) => name === wishes.virtualFabric);
    return named.length > 0 ? [resolveIn(instance, named, wishes)] : [];
  });
  const [first] = resolved;
  if (!first) throw new FabricError(describeAbsence(instances, used, wishes.virtualFabric));
  const other = resolved.find((r) => r.pkey !== first.pkey || r.serviceLevel !== first.serviceLevel);
  if (!other) return resolved;
  const [one, another] = [first, other].map(
    ({ instance, pkey, serviceLevel }) => `PKey ${hexKey(pkey)} and SL ${serviceLevel} in ${instance.name}`,
  );
  throw new FabricError(
    `gives the virtual fabric ${first.fabric.name} ${one}, but ${another}. Set devices to ports of one subnet.`,
  );
}
