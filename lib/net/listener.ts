import { errnoOf } from '../errors.js';
import { native, type Watcher } from '../native/core.js';
import { Connection } from './connection.js';
import { admit } from './handshake.js';

/** Strangers can hold this many descriptors, for this long. A genuine dialer that is dropped tries again. */
const MAX_UNPROVEN = 128;
const PROOF_MS = 10_000;
const ACCEPTS_PER_TURN = 32;
const ACCEPT_RETRY_MS = 50;

/** Binds a TCP port on every interface, for both IP families where the kernel has them. */
export function bindEverywhere(port: number, reuseAddress: boolean): number {
  try {
    return native.bind('::', port, reuseAddress);
  } catch (error) {
    if (errnoOf(error) !== 'EAFNOSUPPORT') throw error;
    return native.bind('0.0.0.0', port, reuseAddress);
  }
}

export interface ListenerOptions {
  readonly unix: boolean;
  readonly backlog: number;
  readonly key: Uint8Array;
  readonly onConnection: (connection: Connection) => void;
  /** Accepting failed, as it does when descriptors run out. The listener keeps trying. */
  readonly onError?: (error: unknown) => void;
}

/** Listens on a bound socket, which it then owns, and passes on the connections that prove the key. */
export class Listener {
  private readonly watcher: Watcher;
  private readonly unproven = new Set<Connection>();
  private retry: NodeJS.Timeout | undefined;

  constructor(
    private readonly fd: number,
    private readonly options: ListenerOptions,
  ) {
    native.listen(fd, options.backlog);
    this.watcher = new native.Watcher(fd, () => this.acceptSome());
    this.watcher.expect(true, false);
  }

  close(): void {
    clearTimeout(this.retry);
    this.watcher.close();
    native.release(this.fd);
    for (const connection of this.unproven) connection.close();
  }

  private acceptSome(): void {
    try {
      for (let accepted = 0; accepted < ACCEPTS_PER_TURN; accepted++) {
        const fd = native.accept(this.fd);
        if (fd < 0) break;
        void this.examine(new Connection(fd, this.options.unix));
      }
      this.watcher.expect(true, false);
    } catch (error) {
      this.options.onError?.(error);
      this.retry = setTimeout(() => this.acceptSome(), ACCEPT_RETRY_MS);
    }
  }

  private async examine(connection: Connection): Promise<void> {
    if (this.unproven.size === MAX_UNPROVEN) {
      const [oldest] = this.unproven;
      this.unproven.delete(oldest);
      oldest.close();
    }
    this.unproven.add(connection);
    const timer = setTimeout(() => connection.close(), PROOF_MS);
    try {
      await admit(connection, this.options.key);
    } catch {
      connection.close();
      return;
    } finally {
      clearTimeout(timer);
      this.unproven.delete(connection);
    }
    this.options.onConnection(connection);
  }
}
