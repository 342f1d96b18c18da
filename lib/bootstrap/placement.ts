import { RingwireError } from '../errors.js';
import { integer, type Kind } from '../setting-kinds.js';
import { type Launcher, MAX_RANKS } from './detect-launcher.js';
import type { Placement } from './key-value-store.js';

const hostAndPort: Kind<{ host: string; port: number }> = {
  expected: "rank 0's host:port or [IPv6]:port",
  parse(value) {
    const match = /^(?:\[([^\]]+)\]|([^\s:@/]+)):(\d+)$/.exec(String(value));
    const port = integer(1, 65535).parse(match?.[3]);
    return match && port !== undefined ? { host: match[1] ?? match[2], port } : undefined;
  },
};

function read<T>(placement: Placement, option: keyof Placement, kind: Kind<T>): T {
  const value = kind.parse(placement[option]);
  if (value !== undefined) return value;
  throw new RingwireError(
    'ERR_CONFIG',
    `The option ${option} must be ${kind.expected}, not ${JSON.stringify(placement[option])}. ` +
      'Give init() all of rank, size and address, or none.',
  );
}

/** Undefined if the program leaves its place to the launcher. */
export function launcherOf(placement: Placement): Launcher | undefined {
  if ((placement.rank ?? placement.size ?? placement.address) === undefined) return undefined;
  const name = 'the options of init()';
  const size = read(placement, 'size', integer(1, MAX_RANKS));
  const rank = read(placement, 'rank', integer(0, size - 1));
  if (size === 1) return { kind: 'none', name };
  const { host, port } = read(placement, 'address', hostAndPort);
  return { kind: 'rendezvous', name, rank, size, host, port, job: `port-${port}` };
}
