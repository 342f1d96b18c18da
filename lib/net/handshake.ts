/**
 * Both ends of a new connection prove that they know the secret, without sending it:
 *
 *     listener -> dialer   nonce
 *     dialer -> listener   nonce, HMAC(key, "dial", nonces)
 *     listener -> dialer   HMAC(key, "accept", nonces), or zeros to refuse
 *
 * Every field has a fixed size, so nothing from a stranger is parsed. The key depends on the listener's
 * name, so a proof for one listener is useless at another.
 */
import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';

import { native } from '../native/core.js';
import type { Connection } from './connection.js';

const FIELD_BYTES = 32;

export function listenerKey(secret: Uint8Array | string, listenerName: string): Buffer {
  return createHmac('sha256', secret).update(`ringwire 1 ${listenerName}`).digest();
}

function proof(key: Uint8Array, role: 'dial' | 'accept', listenerNonce: Buffer, dialerNonce: Buffer): Buffer {
  return createHmac('sha256', key).update(role).update(listenerNonce).update(dialerNonce).digest();
}

function refusal(reason: string): Error {
  return Object.assign(new Error(reason), { code: 'EACCES' });
}

function checkUser(connection: Connection): void {
  if (connection.unix && native.peerUser(connection.fd) !== process.geteuid?.()) {
    throw refusal('the other end belongs to another user');
  }
}

/** Rejects with EACCES if the dialer does not belong to the job. */
export async function admit(connection: Connection, key: Uint8Array): Promise<void> {
  checkUser(connection);
  const nonce = randomBytes(FIELD_BYTES);
  await connection.write(nonce);
  const answer = await connection.read(2 * FIELD_BYTES);
  const dialerNonce = answer.subarray(0, FIELD_BYTES);
  const genuine = timingSafeEqual(answer.subarray(FIELD_BYTES), proof(key, 'dial', nonce, dialerNonce));
  await connection.write(genuine ? proof(key, 'accept', nonce, dialerNonce) : Buffer.alloc(FIELD_BYTES));
  if (!genuine) throw refusal('the dialer has another secret');
}

/** Rejects with EACCES if the listener is not the one that `key` stands for. */
export async function enter(connection: Connection, key: Uint8Array): Promise<void> {
  checkUser(connection);
  const listenerNonce = await connection.read(FIELD_BYTES);
  const nonce = randomBytes(FIELD_BYTES);
  await connection.write(Buffer.concat([nonce, proof(key, 'dial', listenerNonce, nonce)]));
  if (!timingSafeEqual(await connection.read(FIELD_BYTES), proof(key, 'accept', listenerNonce, nonce))) {
    throw refusal('the listener has another secret');
  }
}
