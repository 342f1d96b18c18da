import type { Transport } from '../link.js';
import { TcpLink } from './link.js';

export const tcp: Transport<undefined> = {
  negotiate: () => Promise.resolve(undefined),
  open: (socket, _held, terms) => new TcpLink(socket, terms.slotBytes),
  discard: () => undefined,
};
