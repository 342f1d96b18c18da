import { BlockList } from 'node:net';
import { hostname, networkInterfaces } from 'node:os';

import { RingwireError } from '../errors.js';
import type { Address } from '../net/connection.js';
import type { Card } from './card.js';

export interface InterfaceAddress {
  readonly name: string;
  readonly address: string;
  readonly prefix: number;
}

const MAX_ADDRESSES = 8;

/** Interfaces that usually lead to this host's containers or guests, and not to other hosts. */
const VIRTUAL = /^(docker|br-|virbr|cni|flannel|cali|lxc|lxd|podman|kube-|nodelocaldns|veth)/;
/** IP over InfiniBand and Omni-Path, usually a cluster's fastest network. */
const FABRIC = /^(ib|opa|hsn)/;

export function isLocalOnly({ name, address }: InterfaceAddress): boolean {
  // A self-assigned address is most often a USB link to the host's own management controller.
  return VIRTUAL.test(name) || address.startsWith('169.254.');
}

function familyOf(address: string): 'ipv4' | 'ipv6' {
  return address.includes(':') ? 'ipv6' : 'ipv4';
}

function inSubnet(address: string, subnet: string, prefix: number): boolean {
  const list = new BlockList();
  list.addSubnet(subnet, prefix, familyOf(subnet));
  return familyOf(address) === familyOf(subnet) && list.check(address, familyOf(address));
}

/** A pattern is a name, a name's start followed by `*`, or a subnet such as 10.1.0.0/16. */
function matches(pattern: string, { name, address }: InterfaceAddress): boolean {
  const [subnet, prefix] = pattern.split('/');
  if (prefix === undefined)
    return pattern.endsWith('*') ? name.startsWith(pattern.slice(0, -1)) : name === pattern;
  try {
    return inSubnet(address, subnet, Number(prefix || NaN));
  } catch {
    throw new RingwireError(
      'ERR_CONFIG',
      `The setting interfaces has ${pattern}, which is not a subnet like 10.1.0.0/16.`,
    );
  }
}

/** The addresses to offer other hosts, best first. */
export function rankAddresses(
  all: readonly InterfaceAddress[],
  patterns?: readonly string[],
): InterfaceAddress[] {
  const score = (entry: InterfaceAddress): number => {
    const kind = isLocalOnly(entry) ? 2 : FABRIC.test(entry.name) ? 0 : 1;
    const order = patterns ? patterns.findIndex((pattern) => matches(pattern, entry)) : kind;
    return 2 * order + Number(familyOf(entry.address) === 'ipv6');
  };
  const ranked = all.filter((entry) => score(entry) >= 0).sort((a, b) => score(a) - score(b));
  // The first of each kind gets a place before any second, so that eight rails do not crowd out the only common network.
  const isRepeat = (entry: InterfaceAddress): number =>
    Number(entry !== ranked.find((other) => score(other) === score(entry)));
  const kept = ranked.toSorted((a, b) => isRepeat(a) - isRepeat(b)).slice(0, MAX_ADDRESSES);
  return ranked.filter((entry) => kept.includes(entry));
}

/** The addresses of the interfaces that are up. */
export function listAddresses(withLoopback: boolean): InterfaceAddress[] {
  return Object.entries(networkInterfaces()).flatMap(([name, entries = []]) =>
    entries
      // A link-local address means nothing without the other host's name for the interface.
      .filter(({ internal, address }) => (withLoopback || !internal) && !address.startsWith('fe80:'))
      .map(({ address, cidr }) => ({ name, address, prefix: Number(cidr?.split('/')[1] ?? 32) })),
  );
}

export function ownAddresses(patterns?: readonly string[]): InterfaceAddress[] {
  const all = listAddresses(patterns !== undefined);
  const ranked = rankAddresses(all, patterns);
  if (patterns && ranked.length === 0) {
    const present = all.map(({ name, address }) => `${name} (${address})`).join(', ');
    throw new RingwireError(
      'ERR_CONFIG',
      `The setting interfaces (${patterns.join(',')}) matches nothing on ${hostname()}, which has ${present}.`,
    );
  }
  return ranked;
}

/** Where to dial `peer`, best first. `overTcp` rules out the Unix socket. */
export function routesTo(peer: Card, self: Card, overTcp: boolean): Address[] {
  if (peer.hostKey === self.hostKey && !overTcp) return [{ host: peer.unixName, port: 0 }];
  if (peer.machineKey === self.machineKey) return [{ host: '127.0.0.1', port: peer.loopbackPort }];
  const distance = (entry: InterfaceAddress): number => {
    if (isLocalOnly(entry)) return 2;
    return self.addresses.some((own) => inSubnet(entry.address, own.address, own.prefix)) ? 0 : 1;
  };
  return (
    peer.addresses
      // An address that both hosts have, such as a container bridge's, would lead back here.
      .filter(({ address }) => !self.addresses.some((own) => own.address === address))
      .sort((a, b) => distance(a) - distance(b))
      .map(({ address }) => ({ host: address, port: peer.port }))
  );
}
