/** Reads what ringwire needs of an Omni-Path Fabric Manager's opafm.xml. Pure. */
import { parseXml, XmlElement } from '@rgrove/parse-xml';

import { messageOf } from '../../../errors.js';
import { flag, integer, type Kind, text } from '../../../setting-kinds.js';
import { FULL_MEMBER } from '../choice.js';

/** Its message continues "The fabric file X ...". */
export class FabricError extends Error {}

export interface DeviceGroup {
  readonly name: string;
  /** Its `Select` and `NodeType` values, in lower case. */
  readonly selectors: readonly string[];
  readonly systemImageGuids: readonly bigint[];
  readonly nodeGuids: readonly bigint[];
  readonly portGuids: readonly bigint[];
  readonly nodePatterns: readonly string[];
  readonly includes: readonly string[];
}

/** A QOS group, or the same settings written in a fabric. */
export interface Qos {
  readonly name: string;
  readonly enabled: boolean;
  readonly baseSl: number | undefined;
  readonly multicastSl: number | undefined;
}

export interface VirtualFabric {
  readonly name: string;
  readonly enabled: boolean;
  readonly standby: boolean;
  readonly security: boolean;
  /** Without the membership bit. */
  readonly pkey: number | undefined;
  /** Infinity if unlimited. */
  readonly maxMtu: number;
  readonly qosGroup: string | undefined;
  readonly ownQos: Qos;
  readonly members: readonly string[];
  readonly limitedMembers: readonly string[];
}

/** One subnet's manager: the Common section's definitions, followed by its own. */
export interface Instance {
  readonly name: string;
  readonly started: boolean;
  readonly subnetPrefix: bigint | undefined;
  readonly deviceGroups: readonly DeviceGroup[];
  readonly qosGroups: readonly Qos[];
  readonly fabrics: readonly VirtualFabric[];
}

const serviceLevel = integer(0, 15);

const guid: Kind<bigint> = {
  expected: 'a 64-bit number such as 0x0011750101020304',
  parse: (value) => (/^(0x[\da-f]{1,16}|\d{1,20})$/i.test(String(value)) ? BigInt(String(value)) : undefined),
};

const pkey: Kind<number> = {
  expected: 'a hexadecimal key from 0x0001 to 0x7fff',
  // The manager reads it as hexadecimal even without the 0x.
  parse: (value) =>
    Number(integer(1, 0xffff).parse(String(value).replace(/^(0x)?/i, '0x'))) & ~FULL_MEMBER || undefined,
};

const mtu: Kind<number> = {
  expected: '2048, 4096, 8192, 10240 or Unlimited',
  parse: (value) =>
    /^unlimited$/i.test(String(value))
      ? Infinity
      : [2048, 4096, 8192, 10240].find((bytes) => String(bytes) === value),
};

class Section {
  constructor(
    private readonly element: XmlElement,
    private readonly source: string,
  ) {}

  /** The sections at the end of a path of tags. */
  all(tag: string, ...rest: string[]): Section[] {
    const found = this.element.children
      .filter((child) => child instanceof XmlElement)
      .filter(({ name }) => name === tag)
      .map((child) => new Section(child, this.source));
    return rest.length === 0 ? found : found.flatMap((section) => section.all(rest[0], ...rest.slice(1)));
  }

  values<T>(tag: string, kind: Kind<T>): T[] {
    return this.all(tag).map((field) => {
      const written = field.element.text.trim();
      return kind.parse(written) ?? field.refuse(`must be ${kind.expected}, not ${JSON.stringify(written)}`);
    });
  }

  /** Of a repeated tag, the last counts. */
  value<T>(tag: string, kind: Kind<T>): T | undefined {
    return this.values(tag, kind).at(-1);
  }

  name(): string {
    return this.value('Name', text) ?? this.refuse('has no <Name>');
  }

  refuse(problem: string): never {
    const line = this.source.slice(0, this.element.start).split('\n').length;
    throw new FabricError(`has a mistake in line ${line}: <${this.element.name}> ${problem}.`);
  }
}

function readDeviceGroup(section: Section): DeviceGroup {
  return {
    name: section.name(),
    selectors: ['Select', 'NodeType'].flatMap((tag) => section.values(tag, text)).map((s) => s.toLowerCase()),
    systemImageGuids: section.values('SystemImageGUID', guid),
    nodeGuids: section.values('NodeGUID', guid),
    portGuids: section.values('PortGUID', guid),
    nodePatterns: section.values('NodeDesc', text),
    includes: section.values('IncludeGroup', text),
  };
}

function readQos(section: Section, switchTag: string): Qos {
  return {
    name: section.name(),
    enabled: section.value(switchTag, flag) ?? false,
    baseSl: section.value('BaseSL', serviceLevel),
    multicastSl: section.value('MulticastSL', serviceLevel),
  };
}

function readFabric(section: Section): VirtualFabric {
  return {
    name: section.name(),
    enabled: section.value('Enable', flag) ?? true,
    standby: section.value('Standby', flag) ?? false,
    security: section.value('Security', flag) ?? false,
    pkey: section.value('PKey', pkey),
    maxMtu: section.value('MaxMTU', mtu) ?? Infinity,
    qosGroup: section.value('QOSGroup', text),
    ownQos: readQos(section, 'QOS'),
    members: section.values('Member', text),
    limitedMembers: section.values('LimitedMember', text),
  };
}

function readInstance(common: readonly Section[], own: Section | undefined, index: number): Instance {
  const sections = own ? [...common, own] : common;
  const all = (tag: string, ...rest: string[]): Section[] => sections.flatMap((s) => s.all(tag, ...rest));
  const shared = <T>(tag: string, kind: Kind<T>): T | undefined =>
    all('Shared')
      .flatMap((section) => section.values(tag, kind))
      .at(-1);
  return {
    name: shared('Name', text) ?? `fm${index}`,
    started: shared('Start', flag) ?? false,
    subnetPrefix: shared('SubnetPrefix', guid),
    deviceGroups: all('DeviceGroups', 'DeviceGroup').map(readDeviceGroup),
    qosGroups: all('QOSGroups', 'QOSGroup').map((section) => readQos(section, 'Enable')),
    fabrics: all('VirtualFabrics', 'VirtualFabric').map(readFabric),
  };
}

/** Far more than a manager runs. Each repeats the Common section. */
const MAX_INSTANCES = 64;

function parseRoot(source: string): XmlElement | null {
  try {
    return parseXml(source, { includeOffsets: true }).root;
  } catch (error) {
    throw new FabricError(`is not well-formed XML: ${messageOf(error).split('\n')[0]}.`);
  }
}

/** There is always at least one instance. */
export function parseFabricConfig(source: string): Instance[] {
  const root = parseRoot(source);
  if (root?.name !== 'Config')
    throw new FabricError(`is not an opafm.xml: it begins with <${root?.name}> instead of <Config>.`);
  const config = new Section(root, source);
  const [common, managers] = [config.all('Common'), config.all('Fm')];
  if (managers.length > MAX_INSTANCES) config.refuse(`has more than ${MAX_INSTANCES} <Fm> sections`);
  return (managers.length > 0 ? managers : [undefined]).map((own, index) => readInstance(common, own, index));
}
