import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

import { errnoOf, messageOf } from '../errors.js';
import { native } from '../native/core.js';
import { type Address, Connection, isUnix } from './connection.js';
import { enter } from './handshake.js';

/** How long one address has to itself before the next is tried beside it. */
const HEAD_START_MS = 200;
/** The same once its host has answered: a busy listener is no reason to settle for a slower network. */
const PROOF_HEAD_START_MS = 3000;
const RETRY_MS = 10;

/** The listener exists but had no room for this connection. */
const TRANSIENT = new Set(['EAGAIN', 'EPIPE', 'ECONNRESET']);
const MAX_RETRIES = 50;

export interface DialOptions {
  readonly key: Uint8Array;
  /** How long a host may stay silent, while connecting and afterwards. */
  readonly silenceMs: number;
  /** Stops the attempt. A listener whose process is stopped answers only when that resumes. */
  readonly signal?: AbortSignal;
}

async function dialOne(
  address: Address,
  options: DialOptions,
  signal: AbortSignal,
  onAnswer: () => void,
): Promise<Connection> {
  for (let retries = 0; ; retries++) {
    signal.throwIfAborted();
    let connection: Connection | undefined;
    const cancel = (): void => connection?.close();
    signal.addEventListener('abort', cancel);
    try {
      connection = new Connection(native.connect(address.host, address.port), isUnix(address));
      connection.failAfterSilence(options.silenceMs);
      await connection.established();
      onAnswer();
      await enter(connection, options.key);
      return connection;
    } catch (error) {
      connection?.close();
      const errno = errnoOf(error) ?? '';
      // A full Unix backlog proves that the listener is there, however long it lasts.
      if (!TRANSIENT.has(errno) || (errno !== 'EAGAIN' && retries >= MAX_RETRIES)) throw error;
    } finally {
      signal.removeEventListener('abort', cancel);
    }
    await sleep(RETRY_MS * Math.min(retries, 10));
  }
}

/** The most telling of several addresses' errors comes first: a local shortage, then an answer, then silence. */
const TELLING = ['EMFILE', 'ENFILE', 'ENOMEM', 'ECONNREFUSED', 'EACCES'];

function summarise(addresses: readonly Address[], errors: readonly unknown[]): Error {
  const codes = errors.map(errnoOf);
  const attempts = addresses.map(
    (address, i) =>
      `${isUnix(address) ? 'local socket' : `${address.host} port ${address.port}`}: ${messageOf(errors[i])}`,
  );
  const code = TELLING.find((telling) => codes.includes(telling)) ?? codes[0] ?? 'EHOSTUNREACH';
  return Object.assign(new Error(attempts.join('; ') || 'it has no address that this host can use'), {
    code,
  });
}

interface Reached {
  readonly connection: Connection;
  readonly address: Address;
}

/** Adds the addresses that refuse the connection to `refusing`. */
async function race(
  addresses: readonly Address[],
  options: DialOptions,
  refusing: Set<Address>,
): Promise<Reached> {
  const over = new AbortController();
  const { signal } = over;
  setMaxListeners(0, signal);
  const stop = (): void => over.abort();
  options.signal?.throwIfAborted();
  options.signal?.addEventListener('abort', stop);
  let turn: Promise<unknown> = Promise.resolve();
  const attempts = addresses.map((address, index) => {
    const start = turn;
    let answered = false;
    const attempt = start.then(async () => {
      const connection = await dialOne(address, options, signal, () => (answered = true));
      if (signal.aborted) connection.close();
      signal.throwIfAborted();
      stop();
      return { connection, address };
    });
    attempt.catch((error: unknown) => errnoOf(error) === 'ECONNREFUSED' && refusing.add(address));
    const headStart = async (): Promise<void> => {
      await sleep(HEAD_START_MS, undefined, { signal });
      if (answered) await sleep(PROOF_HEAD_START_MS, undefined, { signal });
    };
    if (index < addresses.length - 1) {
      turn = start.then(() => Promise.race([attempt, headStart()])).catch(() => undefined);
    }
    return attempt;
  });
  try {
    return await Promise.any(attempts);
  } catch (error) {
    throw summarise(addresses, (error as AggregateError).errors);
  } finally {
    stop();
    options.signal?.removeEventListener('abort', stop);
  }
}

/** Connects to the first of `addresses`, best first, whose listener proves the key. The error's `code` is an errno. */
export async function dial(addresses: readonly Address[], options: DialOptions): Promise<Reached> {
  const refusing = new Set<Address>();
  const first = await race(addresses, options, refusing);
  // The peer may have begun to listen just after a better address was tried.
  const better = addresses
    .slice(0, addresses.indexOf(first.address))
    .filter((address) => refusing.has(address));
  if (better.length === 0) return first;
  const signal = AbortSignal.timeout(PROOF_HEAD_START_MS);
  const second = await race(better, { ...options, signal }, refusing).catch(() => undefined);
  if (second) first.connection.close();
  return second ?? first;
}
