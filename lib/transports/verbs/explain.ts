/** Failures of verbs, in words that say what to change. */
import { readFileSync } from 'node:fs';

import { errnoOf, messageOf } from '../../errors.js';
import { log } from '../../log.js';
import { systemError } from '../../native/core.js';
import { ibverbs } from '../../native/verbs.js';
import { FULL_MEMBER, hexKey } from './choice.js';
import type { Endpoint } from './endpoint.js';

/** IBV_WC_RETRY_EXC_ERR */
const NO_ANSWER = 12;

const warned = new Set<string>();

export function warnOnce(message: string, topic = message): void {
  if (!warned.has(topic)) log(message);
  warned.add(topic);
}

export function describeEndpoint({ name, network, lid, gid, gidIndex, pkey }: Endpoint): string {
  const address = network === 'InfiniBand' ? `LID ${lid}` : `GID ${gidIndex} ${gid}`;
  return `${name} (${network}, ${address}, PKey ${hexKey(pkey)})`;
}

/** Why two endpoints cannot talk, where that shows without trying. */
export function partitionConflict(a: Endpoint, b: Endpoint): string | undefined {
  const ends = `${describeEndpoint(a)} and ${describeEndpoint(b)}`;
  if ((a.pkey ^ b.pkey) & ~FULL_MEMBER)
    return `${ends} are in different partitions: set pkey to one that both are in`;
  if ((a.pkey | b.pkey) & FULL_MEMBER) return undefined;
  return `${ends} are both limited members of their partition, and so cannot reach each other: set pkey to one in which they are full members`;
}

export function describeStatus(status: number): string {
  if (status === NO_ANSWER) return 'no acknowledgement came';
  return status < 0
    ? systemError('the adapter refused a request', status).message
    : ibverbs().describeStatus(status);
}

export function explainProof(from: Endpoint, to: Endpoint, cause: string): string {
  const settings =
    from.network === 'InfiniBand'
      ? 'devices to ports on one fabric, and check pkey and serviceLevel'
      : 'devices and gidIndex to addresses that reach each other, or lower mtu if a switch drops large frames';
  return `a test transfer from ${describeEndpoint(from)} to ${describeEndpoint(to)} failed (${cause}): set ${settings}`;
}

/** Adds the limit, the need and the remedy when locked memory is what ran out. */
export function explainRegistration(error: unknown, bytes: number): string {
  const limit = /^Max locked memory +(\d+)/m.exec(readFileSync('/proc/self/limits', 'latin1'))?.[1];
  if (limit === undefined || !['ENOMEM', 'EPERM'].includes(errnoOf(error) ?? '')) return messageOf(error);
  const pinned = /^VmPin:\s+(\d+)/m.exec(readFileSync('/proc/self/status', 'latin1'))?.[1] ?? 0;
  const need = Number(pinned) + Math.ceil(bytes / 1024);
  return (
    `${messageOf(error)}; the limit on locked memory is ${Number(limit) / 1024} KiB, and this rank needs at least ${need} KiB: ` +
    'raise it with `ulimit -l unlimited` (LimitMEMLOCK=infinity for slurmd, --ulimit memlock=-1 for Docker)'
  );
}
