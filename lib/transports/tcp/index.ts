import { native } from '../../native/core.js';
import type { Transport } from '../link.js';
import { TcpLink } from './link.js';

export const tcp: Transport<undefined> = {
  negotiate: () => Promise.resolve(undefined),
  open(socket, _held, { self, peer, slotBytes }) {
    // Loopback has no congestion, and a default such as BBR would pace it and model it all the same.
    if (self.machineKey === peer.machineKey) native.setCongestionControl(socket, 'reno');
    return new TcpLink(socket, slotBytes);
  },
  discard: () => undefined,
};
