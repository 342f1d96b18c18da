import { messageOf, RingwireError } from '../errors.js';

/** Node's timers fire at once when given more. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export const RAISE_DEADLINE = 'If the job is only slow to start, raise RINGWIRE_INIT_TIMEOUT_MS.';

/** By its message, which is what is left of an error that has come from another thread or rank. */
export function isOverdue(error: unknown): boolean {
  return messageOf(error).endsWith(RAISE_DEADLINE);
}

export function startTimer(ms: number, onExpiry: () => void): NodeJS.Timeout {
  return setTimeout(onExpiry, Math.min(ms, MAX_TIMER_MS));
}

/** Runs a store's commands one at a time. After a failure the replies are out of step, so all later ones fail with it. */
export class CommandQueue {
  private last: Promise<unknown> = Promise.resolve();

  constructor(private readonly timeoutMs: number) {}

  /** `cleanUp` runs once the command has ended or been given up on. */
  run<T>(what: string, command: () => Promise<T>, cleanUp?: () => void): Promise<T> {
    const result = this.last.then(() => withDeadline(command(), this.timeoutMs, what).finally(cleanUp));
    this.last = result;
    return result;
  }
}

/** Rejects with ERR_BOOTSTRAP if `work` takes longer than `ms`. `what` completes "Waited 5 s for ...". */
export async function withDeadline<T>(
  work: Promise<T>,
  ms: number,
  what: string,
  culprits: readonly number[] = [],
): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const expiry = new Promise<never>((_, reject) => {
    timer = startTimer(ms, () => {
      const message = `Waited ${ms / 1000} s for ${what}. Check that every rank starts and calls init().`;
      reject(new RingwireError('ERR_BOOTSTRAP', `${message} ${RAISE_DEADLINE}`, culprits));
    });
  });
  try {
    return await Promise.race([work, expiry]);
  } finally {
    clearTimeout(timer);
  }
}
