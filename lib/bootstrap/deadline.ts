import { RingwireError } from '../errors.js';

/** Node's timers fire at once when given more. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export const RAISE_DEADLINE = 'If the job is only slow to start, raise RINGWIRE_INIT_TIMEOUT_MS.';

export function startTimer(ms: number, onExpiry: () => void): NodeJS.Timeout {
  return setTimeout(onExpiry, Math.min(ms, MAX_TIMER_MS));
}

/** Rejects with ERR_BOOTSTRAP if `work` takes longer than `ms`. `what` completes "Waited 5 s for ...". */
export async function withDeadline<T>(work: Promise<T>, ms: number, what: string): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const expiry = new Promise<never>((_, reject) => {
    timer = startTimer(ms, () => {
      const message = `Waited ${ms / 1000} s for ${what}. Check that every rank starts and calls init().`;
      reject(new RingwireError('ERR_BOOTSTRAP', `${message} ${RAISE_DEADLINE}`));
    });
  });
  try {
    return await Promise.race([work, expiry]);
  } finally {
    clearTimeout(timer);
  }
}
