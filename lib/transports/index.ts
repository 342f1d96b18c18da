import type { Card } from '../bootstrap/card.js';
import { RingwireError } from '../errors.js';
import type { Settings, TransportName } from '../settings.js';
import type { Transport } from './link.js';
import { sharedMemory } from './shm/index.js';
import { tcp } from './tcp/index.js';
import { verbs } from './verbs/index.js';

export const TRANSPORT_TABLE: Record<TransportName, Transport> = { shm: sharedMemory, tcp, verbs };

/** Both ends come to the same answer. */
export function chooseTransport(settings: Settings, a: Card, b: Card): TransportName {
  if (settings.transport !== 'auto') return settings.transport;
  if (a.hostKey === b.hostKey) return 'shm';
  const [ours, theirs] = [a, b].map(({ verbs }) => (typeof verbs === 'string' ? [] : verbs.ports));
  return ours.some(({ network }) => theirs.some((port) => port.network === network)) ? 'verbs' : 'tcp';
}

/** Why the transport that the settings name cannot join all of these ranks, if it cannot. */
export function unmetTransport({ transport }: Settings, cards: readonly Card[]): RingwireError | undefined {
  const unable = (card: Card): boolean =>
    transport === 'shm'
      ? card.hostKey !== cards[0].hostKey
      : transport === 'verbs' && typeof card.verbs === 'string';
  const ranks = [...cards.keys()].filter((rank) => unable(cards[rank]));
  if (ranks.length === 0 || cards.length === 1) return undefined;
  const { hostName, verbs } = cards[ranks[0]];
  const cause =
    transport === 'shm'
      ? `shares no memory with rank 0 on ${cards[0].hostName} (another host, container or user)`
      : `cannot use it: ${(verbs as string).replace(/\.$/, '')}`;
  const message = `The setting transport is ${transport}, but rank ${ranks[0]} on ${hostName} ${cause}. With auto, each pair of ranks uses what it can.`;
  return new RingwireError('ERR_CONFIG', message, ranks);
}
