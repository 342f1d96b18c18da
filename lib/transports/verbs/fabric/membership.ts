/** Which device groups a port is in, and what that makes it in a virtual fabric. Pure. */
import { type DeviceGroup, FabricError, type Instance, type VirtualFabric } from './config.js';
import { matchesNode, matchesPattern } from './node-pattern.js';

/** What the Fabric Manager knows a port by. */
export interface Identity {
  readonly description: string;
  readonly port: number;
  readonly systemImageGuid: bigint;
  readonly nodeGuid: bigint;
  readonly portGuid: bigint;
  readonly subnetPrefix: bigint;
}

/** `unknown` where it depends on what only the running manager knows. */
export type Membership = 'full' | 'limited' | 'none' | 'unknown';

const enum Inside {
  No,
  Maybe,
  Yes,
}

/** A host's port is no switch and no storage target, so the selectors for those are left out. */
const SELECTORS = new Map([
  ['all', Inside.Yes],
  ['fi', Inside.Yes],
  ['self', Inside.Maybe],
  ['allmgmtallowed', Inside.Maybe],
  ['hfidirectconnect', Inside.Maybe],
]);

function best(answers: readonly Inside[]): Inside {
  return answers.reduce((a, b) => Math.max(a, b), Inside.No);
}

function isListed(group: DeviceGroup, port: Identity): boolean {
  return (
    group.systemImageGuids.includes(port.systemImageGuid) ||
    group.nodeGuids.includes(port.nodeGuid) ||
    group.portGuids.includes(port.portGuid) ||
    group.nodePatterns.some((pattern) => matchesNode(pattern, port.description, port.port))
  );
}

/** One port's place in the device groups of one instance. */
export class PortGroups {
  private readonly groups = new Map<string, Inside>();

  constructor(
    private readonly instance: Instance,
    port: Identity,
  ) {
    // The manager, too, lets a group include only earlier ones, which rules out circles.
    for (const group of instance.deviceGroups) {
      if (this.groups.has(group.name)) throw new FabricError(`defines the device group ${group.name} twice.`);
      const selected = group.selectors.map((selector) => SELECTORS.get(selector) ?? Inside.No);
      const included = this.inAny(group.includes, `the device group ${group.name}`);
      this.groups.set(group.name, isListed(group, port) ? Inside.Yes : best([included, ...selected]));
    }
  }

  membershipOf(fabric: VirtualFabric): Membership {
    const inside = ({ name, members, limitedMembers }: VirtualFabric, limitedToo: boolean): Inside =>
      this.inAny(limitedToo ? [...members, ...limitedMembers] : members, `the virtual fabric ${name}`);
    const member = inside(fabric, true);
    if (member === Inside.No) return 'none';
    // A port has one entry for a key, however many fabrics share it.
    const sharing = this.instance.fabrics.filter((f) => f.enabled && !f.standby && f.pkey === fabric.pkey);
    const full = best(sharing.map((other) => inside(other, !other.security)));
    if (member === Inside.Maybe || full === Inside.Maybe) return 'unknown';
    return full === Inside.Yes ? 'full' : 'limited';
  }

  /** The first group of the port's whose name matches a pattern, in any case. Groups come before those that include them. */
  rack(patterns: readonly string[]): string | undefined {
    const isRack = (name: string): boolean =>
      patterns.some((pattern) => matchesPattern(pattern.toLowerCase(), name.toLowerCase()));
    return [...this.groups].find(([name, inside]) => inside === Inside.Yes && isRack(name))?.[0];
  }

  private inAny(names: readonly string[], user: string): Inside {
    const missing = names.find((name) => !this.groups.has(name));
    if (missing !== undefined)
      throw new FabricError(`has no device group ${missing} before ${user}, which names it.`);
    return best(names.map((name) => this.groups.get(name)!));
  }
}
