import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';

import type { Fault } from '../../errors.js';
import { pack, unpack } from '../../msgpack.js';
import type { Connection } from '../../net/connection.js';
import { listenerKey } from '../../net/handshake.js';

const CIPHER = 'aes-256-gcm';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

export interface Hello {
  readonly op: 'hello';
  readonly rank: number;
  readonly size: number;
  readonly host: string;
}

export type Request =
  | Hello
  | { readonly op: 'put'; readonly name: string; readonly value: Uint8Array }
  | { readonly op: 'fence'; readonly timeoutMs: number }
  | { readonly op: 'get'; readonly rank: number; readonly name: string }
  | { readonly op: 'abort'; readonly reason: string }
  | { readonly op: 'finalize' };

/** Each request has one. A fault may also come unasked, and is the last. */
export interface Reply {
  readonly value?: Uint8Array;
  readonly fault?: Fault;
}

export interface Keys {
  readonly handshake: Buffer;
  readonly messages: Buffer;
}

/** They depend on the job, so one user's jobs cannot enter each other's rendezvous. */
export function keysOf(secret: string, job: string): Keys {
  return {
    handshake: listenerKey(secret, `rendezvous ${job}`),
    messages: listenerKey(secret, `store ${job}`),
  };
}

/** Messages are encrypted, because the store carries the secret that guards all the job's other listeners. */
export class Channel<Out, In> {
  constructor(
    private readonly connection: Connection,
    private readonly keys: Keys,
  ) {}

  /** A failure shows in receive(), after whatever the other end had sent. */
  send(message: Out): void {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.keys.messages, nonce);
    const sealed = Buffer.concat([nonce, cipher.update(pack(message)), cipher.final(), cipher.getAuthTag()]);
    this.connection.send(sealed).catch(() => undefined);
  }

  async receive(): Promise<In> {
    const sealed = await this.connection.receive<Buffer>();
    const decipher = createDecipheriv(CIPHER, this.keys.messages, sealed.subarray(0, NONCE_BYTES));
    decipher.setAuthTag(sealed.subarray(-TAG_BYTES));
    return unpack(
      Buffer.concat([decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]),
    ) as In;
  }

  /** Sends what the socket will take at once, so that a stopped peer cannot hold this up. */
  async close(): Promise<void> {
    await new Promise(setImmediate);
    this.connection.close();
  }
}
