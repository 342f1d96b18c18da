import { setTimeout as sleep } from 'node:timers/promises';

import { native } from '../native/core.js';

/** Waits until the peers' kernels have what was sent on these sockets: a reset after closing would lose it. */
export async function drain(sockets: () => Iterable<number>, limitMs: number): Promise<void> {
  const deadline = performance.now() + limitMs;
  const undelivered = (): boolean => [...sockets()].some((socket) => native.unacknowledgedBytes(socket) > 0);
  while (undelivered() && performance.now() < deadline) await sleep(2);
}
