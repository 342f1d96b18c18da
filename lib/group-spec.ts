import { createTopology } from './algorithms/topology.js';
import { type Card, ranksPerCoreOf } from './bootstrap/card.js';
import type { Settings, TransportName } from './settings.js';
import type { Party } from './signature.js';
import { chooseTransport, TRANSPORT_TABLE } from './transports/index.js';
import type { LinkTerms, Transport } from './transports/link.js';
import type { TunedLayout, TunedRow } from './tuning.js';

/**
 * A communicator as plain data, for the engine and the control thread. A member is a process, numbered once
 * for the whole job; its rank is its place in one communicator.
 */
export interface GroupSpec {
  /** The same on every rank, and never used again: a communicator made after a failure has a new one. */
  readonly id: string;
  readonly rank: number;
  /** By rank. */
  readonly members: readonly number[];
  readonly cards: readonly Card[];
  readonly settings: Settings;
  readonly slotBytes: number;
  readonly ranksPerCore: number;
  /** The rows of the `tuning` setting, if they were measured on this communicator's layout. */
  readonly tuned: readonly TunedRow[] | undefined;
  /** The number of its first collective: 0 where `init()` makes that one itself. */
  readonly firstCall: number;
  readonly heapFile: number;
  readonly heapBounds: Float64Array;
}

/** Collectives and messages have links of their own, so neither can hold up the other. */
export const enum Channel {
  Collectives,
  Messages,
}

export function partyOf(spec: GroupSpec, rank: number): Party {
  return { rank, hostName: spec.cards[rank].hostName };
}

export function termsWith(spec: GroupSpec, peer: number): LinkTerms {
  const { slotBytes, settings, cards, heapFile, heapBounds } = spec;
  return {
    slotBytes,
    settings,
    self: cards[spec.rank],
    peer: cards[peer],
    crowded: spec.ranksPerCore > 1,
    heapFile,
    heapBounds,
  };
}

export function transportNameWith({ settings, cards, rank }: GroupSpec, peer: number): TransportName {
  return chooseTransport(settings, cards[rank], cards[peer]);
}

export function transportWith(spec: GroupSpec, peer: number): Transport {
  return TRANSPORT_TABLE[transportNameWith(spec, peer)];
}

export function usesOnlySharedMemory(settings: Settings, cards: readonly Card[]): boolean {
  return cards.every((card) => chooseTransport(settings, cards[0], card) === 'shm');
}

/**
 * A slice should stay in the core's cache through shared memory, pay for its system calls over TCP,
 * and lock little memory on verbs. Larger groups have more links, so they get smaller slots.
 */
export function chooseSlotBytes(settings: Settings, cards: readonly Card[]): number {
  const anyVerbs = settings.transport !== 'tcp' && cards.some((card) => typeof card.verbs === 'object');
  const largest = (usesOnlySharedMemory(settings, cards) ? 64 : anyVerbs ? 128 : 512) * 1024;
  return settings.sliceSize ?? largest / (cards.length <= 8 ? 1 : cards.length <= 32 ? 2 : 4);
}

export function layoutOf(settings: Settings, cards: readonly Card[]): TunedLayout {
  const { hosts } = createTopology(cards.map((card) => card.hostKey));
  const transports = new Set(cards.slice(1).map((card) => chooseTransport(settings, cards[0], card)));
  return {
    ranks: cards.length,
    hosts: hosts.length,
    mostRanksOnHost: hosts.reduce((most, ranks) => Math.max(most, ranks.length), 0),
    transport: [...transports].sort().join('+') || 'no transport',
    crowded: ranksPerCoreOf(cards) > 1,
    slotBytes: chooseSlotBytes(settings, cards),
  };
}
