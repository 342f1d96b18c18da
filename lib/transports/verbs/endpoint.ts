import { randomInt } from 'node:crypto';

import { errnoOf, messageOf } from '../../errors.js';
import { ibverbs, type NativeBundle, type NativePath, type PathShape } from '../../native/verbs.js';
import type { LinkTerms } from '../link.js';
import { addressPort, type CardPort, type ChosenPort, pairPorts } from './choice.js';
import { explainProof, explainRegistration, partitionConflict } from './explain.js';
import { Limit, memoryBytes } from './layout.js';
import { portName, readPort } from './ports.js';
import { wishesOf } from './probe.js';
import { serviceOf } from './service.js';

/** One less than the most, which Soft-RoCE takes to mean for ever. */
const HARDWARE_RETRIES = 6;

/** One end of a path: all that the other end needs to write to it. */
export interface Endpoint {
  /** For messages. */
  readonly name: string;
  readonly network: string;
  readonly lid: number;
  /** Whether packets need a global header, with GIDs. */
  readonly global: boolean;
  readonly gid: string;
  readonly gidIndex: number;
  readonly pkey: number;
  readonly numbers: readonly number[];
  readonly psn: number;
  readonly mtu: number;
  readonly address: number;
  readonly remoteKey: number;
}

/** An end of a path as its own rank knows it. */
export interface OwnEndpoint {
  readonly endpoint: Endpoint;
  readonly localKey: number;
  readonly depth: number;
}

/** A link's port at each end of one rail. */
export interface RailPair {
  readonly own: CardPort;
  readonly peer: CardPort;
}

/** An order of all ranks that both ends of a link can work out. */
export function leads({ self, peer }: LinkTerms): boolean {
  return self.unixName < peer.unixName;
}

export function railsOf(terms: LinkTerms): RailPair[] {
  const [own, peer] = [terms.self, terms.peer].map(({ verbs, hostName }) => {
    if (typeof verbs === 'string') throw new Error(`${hostName} cannot use verbs: ${verbs}`);
    return verbs.ports;
  });
  const rails = leads(terms)
    ? pairPorts(own, peer, terms.settings).map(([a, b]) => ({ own: a, peer: b }))
    : pairPorts(peer, own, terms.settings).map(([a, b]) => ({ own: b, peer: a }));
  if (rails.length > 0) return rails;
  throw new Error(
    `${terms.self.hostName} has ${portName(own[0])} on ${own[0].network} and ${terms.peer.hostName} has ${portName(peer[0])} on ` +
      `${peer[0].network}: set devices and gidIndex so that they agree, or transport to tcp`,
  );
}

/** Lends `use` a handle of each port's device. */
export function withDevices<T>(ports: readonly CardPort[], use: (devices: number[]) => T): T {
  const devices: number[] = [];
  try {
    for (const { device } of ports) devices.push(ibverbs().openDevice(device));
    return use(devices);
  } finally {
    for (const device of devices) ibverbs().release(device);
  }
}

export function createBundle(rails: readonly RailPair[], { slotBytes }: LinkTerms): NativeBundle {
  const ports = rails.map(({ own }) => own);
  return withDevices(ports, (devices) => ibverbs().createBundle(memoryBytes(slotBytes), devices));
}

/** Makes and connects one rail's queue pairs. Its errors say what to change. */
export class PathBuilder {
  readonly name: string;
  private address: ChosenPort | undefined = undefined;

  constructor(
    private readonly bundle: NativeBundle,
    private readonly rail: number,
    private readonly port: CardPort,
    private readonly terms: LinkTerms,
  ) {
    this.name = `${portName(port)} on ${terms.self.hostName}`;
  }

  /** A port that has been down may come back with its GID at another index. */
  forgetAddress(): void {
    this.address = undefined;
  }

  create(generation: number): OwnEndpoint {
    const { settings } = this.terms;
    const { queuePairs, inlineSize: inlineBytes, relaxedOrdering: relaxed } = settings;
    const { network, gid, pkey, pkeyIndex, port } = (this.address ??= this.readAddress());
    const status = withDevices([this.port], ([device]) => ibverbs().queryPort(device, port));
    if (!status.active) throw new Error(`${this.name} is down`);
    const depth = Math.min(
      Limit.QueueDepth,
      status.maxRequests,
      Math.floor(status.maxCompletions / (2 * queuePairs)),
    );
    const shape = { generation, port, pkeyIndex, queuePairs, depth, inlineBytes, relaxed };
    const { numbers, localKey, remoteKey } = this.createQueuePairs(shape);
    const { mtu, trafficClass } = serviceOf(settings);
    // On InfiniBand a LID is enough, but only a global header has a traffic class.
    const global = network !== 'InfiniBand' || status.needsGlobalHeader || trafficClass !== 0;
    const endpoint = {
      ...{ name: this.name, network, lid: status.lid, gid: gid.address, gidIndex: gid.index, pkey },
      ...{ numbers, psn: randomInt(2 ** 24), mtu: Math.min(status.mtu, mtu) },
      ...{ global, address: this.bundle.address, remoteKey },
    };
    return { endpoint, localKey, depth };
  }

  /** Returns why it failed, if it did. */
  async connect(own: Endpoint, peer: Endpoint): Promise<string | undefined> {
    const { settings } = this.terms;
    const { serviceLevel, trafficClass } = serviceOf(settings);
    const global = own.global || peer.global;
    try {
      await ibverbs().connectPath(this.bundle.handle, this.rail, {
        ...{ port: this.port.port, gidIndex: own.gidIndex, psn: own.psn, global, serviceLevel, trafficClass },
        ...{ numbers: peer.numbers, lid: peer.lid, gid: peer.gid, remotePsn: peer.psn },
        ...{ mtu: Math.min(own.mtu, peer.mtu), timeout: settings.ackTimeout, retries: HARDWARE_RETRIES },
      });
      return partitionConflict(own, peer);
    } catch (error) {
      return explainProof(own, peer, `there is no route: ${messageOf(error)}`);
    }
  }

  private readAddress(): ChosenPort {
    const wishes = wishesOf(this.terms.settings);
    const address = addressPort(readPort(this.port, wishes), wishes);
    if (typeof address === 'string') throw new Error(`on ${this.terms.self.hostName}, ${address}`);
    return address;
  }

  private createQueuePairs(shape: PathShape): NativePath {
    try {
      return ibverbs().createPath(this.bundle.handle, this.rail, shape);
    } catch (error) {
      // A device tells how much it can send inline only by refusing more.
      if (errnoOf(error) === 'EINVAL' && shape.inlineBytes > 0) {
        return this.createQueuePairs({ ...shape, inlineBytes: shape.inlineBytes >> 1 });
      }
      const cause = explainRegistration(error, memoryBytes(this.terms.slotBytes));
      throw new Error(`${this.name} could not make queue pairs: ${cause}`, { cause: error });
    }
  }
}
