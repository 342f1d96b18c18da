import { type Addon, loadAddon } from './load.js';

export interface PortStatus {
  readonly active: boolean;
  readonly lid: number;
  /** Some virtual functions on InfiniBand do. */
  readonly needsGlobalHeader: boolean;
  /** In bytes. */
  readonly mtu: number;
  readonly maxQueuePairs: number;
  readonly maxRequests: number;
  readonly maxCompletions: number;
}

export interface NativeBundle {
  readonly handle: number;
  readonly address: number;
  /** Each rail's completion channel. */
  readonly channels: readonly number[];
}

export interface PathShape {
  readonly generation: number;
  readonly port: number;
  readonly pkeyIndex: number;
  readonly queuePairs: number;
  /** Work requests in each queue. */
  readonly depth: number;
  readonly inlineBytes: number;
  readonly relaxed: boolean;
}

export interface NativePath {
  readonly numbers: readonly number[];
  readonly localKey: number;
  readonly remoteKey: number;
}

/** `numbers`, `lid`, `gid` and `remotePsn` are the peer's. */
export interface PathRoute {
  readonly port: number;
  readonly numbers: readonly number[];
  readonly lid: number;
  readonly gid: string;
  readonly gidIndex: number;
  readonly global: boolean;
  readonly psn: number;
  readonly remotePsn: number;
  readonly mtu: number;
  readonly serviceLevel: number;
  readonly trafficClass: number;
  readonly timeout: number;
  readonly retries: number;
}

/** The verbs addon. Each call is described where it is defined, in addon/verbs_*.cc. */
export interface Verbs extends Addon {
  openDevice(name: string): number;
  queryPort(device: number, port: number): PortStatus;
  eventDescriptor(device: number): number;
  takeEvents(device: number): { port: number; up: boolean }[];
  describeStatus(status: number): string;

  createBundle(bytes: number, devices: readonly number[]): NativeBundle;
  share(bundle: number): number;
  addBell(bundle: number): number;
  addSocket(bundle: number, fd: number): number;
  silenceBell(bell: number): void;
  createPath(bundle: number, rail: number, shape: PathShape): NativePath;
  connectPath(bundle: number, rail: number, route: PathRoute): Promise<void>;
  queryPath(bundle: number, rail: number): Record<string, number> | undefined;
  stopPath(bundle: number, rail: number): void;
  post(
    bundle: number,
    rail: number,
    generation: number,
    queuePair: number,
    writes: Float64Array,
    count: number,
  ): boolean;
  poll(bundle: number): void;
  arm(bundle: number): void;
  takeNotices(bundle: number, rail: number): void;
  closeBundle(bundle: number): void;

  followArray(buffer: ArrayBuffer): void;
  arrayKeys(bundle: number, address: number, bytes: number, relaxed: boolean, keys: Uint32Array): boolean;
}

let addon: Verbs | undefined;

/** Loads libibverbs with it, so it is called only where there is an RDMA device. */
export function ibverbs(): Verbs {
  return (addon ??= loadAddon<Verbs>('ringwire_verbs'));
}

/** Lets verbs links register this buffer, until it is collected. */
export function allowRegistration(buffer: ArrayBuffer): void {
  addon?.followArray(buffer);
}
