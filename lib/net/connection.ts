import { Packr } from '../msgpack.js';
import { native, systemError, type Watcher } from '../native/core.js';

const LENGTH_BYTES = 4;
const MAX_MESSAGE_BYTES = 64 * 2 ** 20;

const packr = new Packr({ useRecords: false, encodeUndefinedAsNil: false });

/** A host that begins with `@` names an abstract Unix socket; any other is a numeric IP address. */
export interface Address {
  readonly host: string;
  readonly port: number;
}

export function isUnix(address: Address): boolean {
  return address.host.startsWith('@');
}

/**
 * A stream socket on the event loop, carrying length-prefixed msgpack messages. It never reads ahead,
 * so its descriptor can be detached and handed to a link.
 */
export class Connection {
  /** Descriptors that the peer has passed and nobody has taken yet. */
  readonly passed: number[] = [];
  private readonly watcher: Watcher;
  private wakeReader: (() => void) | undefined;
  private wakeWriter: (() => void) | undefined;
  private lastWrite: Promise<unknown> = Promise.resolve();
  private open = true;

  constructor(
    readonly fd: number,
    readonly unix: boolean,
  ) {
    this.watcher = new native.Watcher(fd, () => this.wake());
    if (!unix) native.setSocketOption(fd, 'noDelay', 1);
  }

  /** Makes the connection fail once the peer's host has been silent for `ms`. A busy peer's kernel still answers. */
  failAfterSilence(ms: number): void {
    if (this.unix) return;
    native.setSocketOption(this.fd, 'keepIdleSeconds', Math.ceil(ms / 4000));
    native.setSocketOption(this.fd, 'keepIntervalSeconds', Math.ceil(ms / 10000));
    native.setSocketOption(this.fd, 'userTimeoutMs', ms);
    native.setSocketOption(this.fd, 'keepAlive', 1);
  }

  /** Undoes that for a socket that carries data: a peer that is slow to read would count as silent. */
  tolerateBackPressure(): void {
    if (!this.unix) native.setSocketOption(this.fd, 'userTimeoutMs', 0);
  }

  async established(): Promise<void> {
    await this.ready('wakeWriter');
    this.checkOpen();
    native.finishConnect(this.fd);
  }

  /** Rejects with EPIPE at the end of the stream. One read at a time. */
  async read(bytes: number): Promise<Buffer> {
    const data = Buffer.allocUnsafeSlow(bytes);
    await this.move(data, 'wakeReader', (rest) => native.receiveParcel(this.fd, rest, this.passed));
    return data;
  }

  write(data: Uint8Array, descriptors: readonly number[] = []): Promise<void> {
    const done = this.lastWrite.then(() =>
      this.move(data, 'wakeWriter', (rest) =>
        native.sendParcel(this.fd, rest, rest.length === data.length ? descriptors : []),
      ),
    );
    this.lastWrite = done.catch(() => undefined);
    return done;
  }

  async receive<T>(): Promise<T> {
    const length = (await this.read(LENGTH_BYTES)).readUInt32LE();
    if (length > MAX_MESSAGE_BYTES) throw new RangeError(`a message of ${length} bytes is past the limit`);
    return packr.unpack(await this.read(length)) as T;
  }

  send(message: unknown, descriptors?: readonly number[]): Promise<void> {
    const body = packr.pack(message);
    const length = Buffer.alloc(LENGTH_BYTES);
    length.writeUInt32LE(body.length);
    return this.write(Buffer.concat([length, body]), descriptors);
  }

  /** Resolves once everything written so far is with the kernel, or has failed. */
  async flushed(): Promise<void> {
    await this.lastWrite;
  }

  /** Gives up the descriptor without closing it. */
  detach(): number {
    this.open = false;
    this.watcher.close();
    this.wake();
    for (const descriptor of this.passed.splice(0)) native.release(descriptor);
    return this.fd;
  }

  /** Pending reads and writes reject with ECANCELED. */
  close(): void {
    if (this.open) native.release(this.detach());
  }

  private async move(
    data: Uint8Array,
    side: 'wakeReader' | 'wakeWriter',
    transfer: (rest: Uint8Array) => number,
  ): Promise<void> {
    for (let done = 0; done < data.length;) {
      this.checkOpen();
      const moved = transfer(data.subarray(done));
      if (moved < 0) throw systemError(side === 'wakeReader' ? 'receive' : 'send', moved);
      if (moved === 0) await this.ready(side);
      done += moved;
    }
  }

  private checkOpen(): void {
    if (!this.open) throw Object.assign(new Error('the connection was closed'), { code: 'ECANCELED' });
  }

  private ready(side: 'wakeReader' | 'wakeWriter'): Promise<void> {
    return new Promise((resolve) => {
      this[side] = resolve;
      this.watcher.expect(this.wakeReader !== undefined, this.wakeWriter !== undefined);
    });
  }

  private wake(): void {
    this.wakeReader?.();
    this.wakeWriter?.();
    this.wakeReader = this.wakeWriter = undefined;
  }
}
