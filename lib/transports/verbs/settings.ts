import { byteSize, flag, integer, type Kind, names, oneOf, setting, text } from '../../setting-kinds.js';
import { Limit } from './layout.js';

function restricted(kind: Kind<number>, expected: string, allows: (value: number) => boolean): Kind<number> {
  return {
    expected,
    parse(value) {
      const number = kind.parse(value);
      return number !== undefined && allows(number) ? number : undefined;
    },
  };
}

const mtu = restricted(
  byteSize(256, 4096, 256),
  '256, 512, 1024, 2048 or 4096',
  (bytes) => (bytes & (bytes - 1)) === 0,
);
const pkey = restricted(
  integer(1, 0xffff),
  'a partition key from 0x0001 to 0xffff, except 0x8000',
  (key) => key !== 0x8000,
);

/** See docs/rdma.md. */
export const VERBS_SETTINGS = {
  devices: setting(names, undefined),
  rails: setting(integer(1, Limit.Rails), Limit.Rails as number, { wire: true }),
  railAffinity: setting(flag, true, { wire: true }),
  gidIndex: setting(integer(0, 255), undefined),
  mtu: setting(mtu, 4096),
  pkey: setting(pkey, undefined),
  serviceLevel: setting(integer(0, 15), undefined),
  fabricConfig: setting(text, undefined),
  virtualFabric: setting(text, undefined),
  rackGroups: setting(names, ['*rack*'] as readonly string[]),
  trafficClass: setting(integer(0, 255), 0),
  queuePairs: setting(integer(1, Limit.QueuePairs), 2, { wire: true }),
  inlineSize: setting(byteSize(0, 1024, 4), 128),
  relaxedOrdering: setting(flag, true),
  ackTimeout: setting(integer(1, 31), 16),
  sliceTimeoutMs: setting(integer(100, 3_600_000), 10_000),
  linkRetries: setting(integer(0, 1000), 9),
  maxEndpoints: setting(integer(1, 65536), 1024),
  endpointStore: setting(oneOf(['sieve', 'fifo']), 'sieve'),
};
