import type { Card } from '../bootstrap/card.js';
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
  return typeof a.verbs === 'object' && typeof b.verbs === 'object' ? 'verbs' : 'tcp';
}
