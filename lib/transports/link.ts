import type { Card } from '../bootstrap/card.js';
import type { Connection } from '../net/connection.js';
import type { Settings } from '../settings.js';

/**
 * The 32-bit words in front of every slice. The communicator, its epoch and the channel are named once,
 * when the link opens: each of them has links of its own.
 */
export const enum Header {
  /** Counts the link's slices from 1, and wraps. */
  Sequence,
  /** The payload's length, with `Size.Last`. */
  Size,
  Call,
  Shape,
  Count,
  Root,
  Digest,
  /** For the transport's own use. */
  Transport,
  Words,
  Bytes = 32,
}

export const enum Size {
  Bytes = 0x1fffffff,
  /** Set on a step's last slice, so that a longer step never passes for a shorter one. */
  Last = 0x20000000,
}

/** The words that say which call a slice belongs to. Transports carry them without reading them. */
export interface Stamp {
  readonly call: number;
  readonly shape: number;
  readonly count: number;
  readonly root: number;
  readonly digest: number;
}

export function writeStamp(words: Int32Array, at: number, stamp: Stamp): void {
  words[at + Header.Call] = stamp.call;
  words[at + Header.Shape] = stamp.shape;
  words[at + Header.Count] = stamp.count;
  words[at + Header.Root] = stamp.root;
  words[at + Header.Digest] = stamp.digest;
}

/** The places of a link's next incoming slices, in order. */
export interface Landings {
  /** Moves to the next slice, and returns whether there is one. */
  next(): boolean;
  /** Where its payload may be put from now on, or 0. */
  readonly address: number;
  readonly bytes: number;
}

/**
 * An ordered stream of slices each way between two ranks. Nothing here blocks: a method that returns false
 * is called again later, with the same arguments. A link takes at least LINK_CAPACITY slices that the
 * peer has not released. Addresses are plain numbers, and 0 is none.
 */
export interface Link {
  /** Descriptors that get an edge when the link may be able to move again. The first is the link's socket. */
  readonly descriptors: readonly number[];
  /** Whether room to write on the socket is such an edge. */
  readonly wakesOnWritable: boolean;
  /** Why nothing more will arrive or leave, once that is so. What has arrived can still be read. */
  readonly ended: string | undefined;

  /** After `peek`, the next slice's header is at `inbox[inboxAt]`. */
  readonly inbox: Int32Array;
  readonly inboxAt: number;
  /** After `fetch`, the address of that slice's payload: the landing, or memory that is the link's to manage. */
  readonly incoming: number;
  /** After `reserve`, the address of a slot to fill. It may be `incoming`. */
  readonly outgoing: number;

  /**
   * Whether the next slice's header is here. `bytes` is the length expected (0 if unknown), and `landing`
   * is where the payload is wanted, or 0. The link may put up to `bytes` there.
   */
  peek(bytes: number, landing: number): boolean;
  /** Whether the payload is here. The caller has checked the header. */
  fetch(landing: number): boolean;
  /** After the payload has been read: true, for good, if it was lent and the sender took it back meanwhile. */
  isRevoked(): boolean;
  /** Ends the use of a fetched slice. */
  release(): void;

  /** Whether there is room for a slice. */
  reserve(bytes: number): boolean;
  /**
   * Whether `send` can take the payload from `address` instead of `outgoing`. Memory that is `lent` stays
   * unchanged until the peer has used it or `flush` returns true; any other may change when `send` returns.
   */
  sendsFrom(address: number, bytes: number, lent: boolean): boolean;
  /** Sends a reserved slice. Returns what `flush` would. */
  send(stamp: Stamp, size: number, address: number, lent: boolean): boolean;
  /** Whether all that was sent will arrive with no more help from this rank, and nothing is still lent. */
  flush(): boolean;

  /** Asks for an edge at the next change. The engine looks once more, and then sleeps. */
  arm(): void;
  /** Called after an edge on `descriptor`. */
  wake(descriptor: number): void;
  /** For a link that can tell its peer where slices go. Called when every earlier slice has been released. */
  expect?(landings: Landings): void;
  /** Counters of the transport's own, for `comm.stats()`. */
  details?(): Record<string, unknown>;
  /** After this the link touches none of the caller's memory. The socket stays open: the control plane ends it. */
  close(): void;
}

export interface LinkTerms {
  /** The longest slice. */
  readonly slotBytes: number;
  readonly settings: Settings;
  readonly self: Card;
  readonly peer: Card;
  /** Ranks outnumber cores on some host. */
  readonly crowded: boolean;
  /** The file behind this rank's `alloc` memory. */
  readonly heapFile: number;
  /** The addresses where that file is mapped, start and end. Both are 0 until the first `alloc`. */
  readonly heapBounds: Float64Array;
}

/** The two halves of a link whose endpoints were exchanged through the launcher's store. */
export interface Prearranged {
  /** From this rank's `prepare`. */
  readonly local: unknown;
  /** From the peer's. */
  readonly endpoint: unknown;
}

/** `Held` crosses threads, so it is plain data and process-wide handles. */
export interface Transport<Held = unknown> {
  /** Makes this rank's half of a link, and the endpoint that the peer needs to reach it. */
  prepare?(terms: LinkTerms): { local: unknown; endpoint: unknown };
  /** Frees a half from `prepare` that will never be given to `negotiate`. Any thread may call it. */
  abandon?(local: unknown): void;
  /**
   * On the control thread: agrees on a link over an authenticated connection, which then becomes the
   * link's socket. Once either end has returned, that end may send. It frees what it holds if it fails.
   */
  negotiate(
    connection: Connection,
    dialer: boolean,
    terms: LinkTerms,
    prearranged?: Prearranged,
  ): Promise<Held>;
  /** On the engine's thread. The link takes over what is held, unless this throws. */
  open(socket: number, held: Held, terms: LinkTerms): Link;
  /** Frees what is held for a link that will not be opened. */
  discard(held: Held): void;
}
