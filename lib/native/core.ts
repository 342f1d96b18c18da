import { getSystemErrorMap } from 'node:util';

import { type Addon, loadAddon } from './load.js';

export interface Watcher {
  /** Asks for one callback, and keeps the event loop alive until then. Two falses withdraw the request. */
  expect(readable: boolean, writable: boolean): void;
  close(): void;
}

type SocketOption = 'noDelay' | 'keepAlive' | 'keepIdleSeconds' | 'keepIntervalSeconds' | 'userTimeoutMs';

/** The core addon. Each call is described where it is defined, under addon/. */
interface Core extends Addon {
  /** Arguments of the calls below that take none. A result comes back in element 0. */
  readonly args: Float64Array;
  readonly copy: () => void;
  readonly reduce: () => void;
  readonly stream: () => void;
  readonly blend: () => void;
  readonly sumOfSquares: () => void;
  readonly send: () => void;
  readonly receive: () => void;
  readonly yieldCore: () => void;

  addressOf(array: ArrayBufferView): number;
  createSharedFile(bytes: number): number;
  fileSize(fd: number): number;
  commit(fd: number, offset: number, bytes: number): void;
  map(fd: number, bytes: number, writable: boolean): number;
  mappedAddress(mapping: number): number;
  view(address: number, bytes: number): ArrayBuffer;
  lease(mapping: number, offset: number, bytes: number): ArrayBuffer;
  endedLeases(): number[];

  bind(host: string, port: number, reuseAddress: boolean): number;
  listen(fd: number, backlog: number): void;
  accept(fd: number): number;
  connect(host: string, port: number): number;
  finishConnect(fd: number): void;
  localPort(fd: number): number;
  peerUser(fd: number): number;
  setSocketOption(fd: number, option: SocketOption, value: number): void;
  setCongestionControl(fd: number, name: string): void;
  unacknowledgedBytes(fd: number): number;
  sendParcel(fd: number, bytes: Uint8Array, descriptors: readonly number[]): number;
  receiveParcel(fd: number, bytes: Uint8Array, descriptors: number[]): number;

  createPoller(): number;
  addToPoller(poller: number, fd: number, alsoWritable: boolean): void;
  poll(poller: number, timeoutMs: number, ready: Int32Array): number;
  createBell(): number;
  ringBell(bell: number): void;
  allowedCores(): number[];
  Watcher: new (fd: number, onReady: () => void) => Watcher;
}

export const native = loadAddon<Core>('ringwire');

const { args, copy, send, receive } = native;

/** Copies between addresses. `secondTarget` may be 0. */
export function copyBytes(target: number, secondTarget: number, source: number, bytes: number): void {
  args[0] = target;
  args[1] = secondTarget;
  args[2] = source;
  args[3] = bytes;
  copy();
}

function setPieces(fd: number, first: number, firstBytes: number, second: number, secondBytes: number): void {
  args[0] = fd;
  args[1] = first;
  args[2] = firstBytes;
  args[3] = second;
  args[4] = secondBytes;
}

/** Returns the bytes sent, 0 if the socket is full, or a negated errno. */
export function sendPieces(
  fd: number,
  first: number,
  firstBytes: number,
  second: number,
  secondBytes: number,
): number {
  setPieces(fd, first, firstBytes, second, secondBytes);
  send();
  return args[0] | 0;
}

/** Returns the bytes received, 0 if there are none yet, or a negated errno: EPIPE at the stream's end. */
export function receivePieces(
  fd: number,
  first: number,
  firstBytes: number,
  second: number,
  secondBytes: number,
): number {
  setPieces(fd, first, firstBytes, second, secondBytes);
  receive();
  return args[0] | 0;
}

export function systemError(action: string, negatedErrno: number): NodeJS.ErrnoException {
  const [code, description] = getSystemErrorMap().get(negatedErrno) ?? ['UNKNOWN', `errno ${-negatedErrno}`];
  return Object.assign(new Error(`${action}: ${description}`), { code });
}
