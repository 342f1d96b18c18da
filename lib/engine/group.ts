import type { Topology } from '../algorithms/plan.js';
import { topologyOf } from '../bootstrap/card.js';
import { CallHistory } from '../call-history.js';
import { type Fault, RingwireError, toFault } from '../errors.js';
import {
  Channel,
  type GroupSpec,
  partyOf,
  termsWith,
  transportNameWith,
  transportWith,
  usesOnlySharedMemory,
} from '../group-spec.js';
import type { TransportName } from '../settings.js';
import { describeCall, Kind, nameOf } from '../signature.js';
import type { Link, Prearranged } from '../transports/link.js';
import type { Call } from './call.js';
import { CollectiveQueue } from './collective-queue.js';
import type { Engine } from './engine.js';
import { Mailbox } from './mailbox.js';
import { Route } from './route.js';
import type { Task } from './task.js';

const RECENT_CALLS_IN_ERRORS = 8;

export interface LinkStats {
  readonly peer: number;
  readonly channel: 'collectives' | 'messages';
  readonly transport: TransportName;
  readonly bytesSent: number;
  readonly bytesReceived: number;
  readonly slicesSent: number;
  readonly slicesReceived: number;
  /** The part of `bytesSent` that this rank copied through a slot. */
  readonly bytesStaged: number;
  /** Counters of the transport's own. */
  readonly details?: Record<string, unknown>;
}

export function detachedBuffer(spec: GroupSpec): Fault {
  const message = `A buffer of ${nameOf(partyOf(spec, spec.rank))} was detached or shrunk during a call. Leave it alone until the call settles.`;
  return { code: 'ERR_ABORTED', message, ranks: [spec.rank] };
}

/** The engine's side of a communicator: its calls, its links, and its end. */
export class Group {
  readonly topology: Topology;
  readonly sharedMemory: boolean;
  readonly crowded: boolean;
  readonly history = new CallHistory();
  /** Why it takes no more calls. */
  private fault: Fault | undefined = undefined;
  private readonly collectives: CollectiveQueue;
  private readonly mailboxes = new Map<number, Mailbox>();
  private readonly routes = new Map<number, Route>();

  constructor(
    readonly engine: Engine,
    readonly spec: GroupSpec,
    prearranged?: ReadonlyMap<number, Prearranged>,
  ) {
    this.topology = topologyOf(spec.cards);
    this.sharedMemory = usesOnlySharedMemory(spec.settings, spec.cards);
    this.crowded = spec.ranksPerCore > 1;
    this.collectives = new CollectiveQueue(this);
    engine.addGroup(this);
    engine.line?.post({ is: 'open', spec, history: this.history.words, prearranged });
  }

  /** See `Runner.sprint`. */
  sprint(call: Call): boolean {
    if (this.fault !== undefined || this.engine.line?.hasMail()) return false;
    try {
      return this.collectives.sprint(call);
    } catch (error) {
      this.failWith(error);
      return false;
    }
  }

  /** With `atOnce`, a call that is first in line starts here. A short one also ends here, unseen by the engine. */
  submit(call: Call, atOnce: boolean): void {
    this.engine.readMail();
    if (this.fault !== undefined) return this.engine.settle(call, this.errorOf(this.fault));
    const task = call.kind < Kind.Send ? this.collectives : this.mailboxOf(call.root);
    try {
      task.add(call);
      if (atOnce && !task.listed) task.advance();
    } catch (error) {
      this.failWith(error);
    }
    if (!task.isIdle()) this.engine.activate(task);
  }

  checkUsable(): void {
    this.engine.readMail();
    if (this.fault) throw this.errorOf(this.fault);
  }

  routeTo(peer: number, channel: Channel): Route {
    let route = this.routes.get(2 * peer + channel);
    if (!route) this.routes.set(2 * peer + channel, (route = new Route(peer, channel)));
    return route;
  }

  /** Whether the route has its link. If not, the control thread is asked for it. */
  connect(route: Route): boolean {
    if (route.link !== undefined) return true;
    if (!route.requested)
      this.engine.line?.post({ is: 'link', group: this.spec.id, peer: route.peer, channel: route.channel });
    route.requested = true;
    return false;
  }

  /** Takes a link that the control thread has negotiated, and returns whether it did. */
  attach(peer: number, channel: Channel, socket: number, held: unknown): boolean {
    if (this.fault) return false;
    let link: Link | undefined;
    try {
      link = transportWith(this.spec, peer).open(socket, held, termsWith(this.spec, peer));
      this.routeTo(peer, channel).link = link;
      this.engine.watch(link);
      if (channel === Channel.Messages) this.mailboxOf(peer);
    } catch (error) {
      this.failWith(error);
    }
    return link !== undefined;
  }

  detachedBuffer(): RingwireError {
    return RingwireError.from(detachedBuffer(this.spec));
  }

  /** Fails the communicator on every rank, for something that was thrown on this one. */
  failWith(error: unknown): void {
    this.fail(toFault(error, 'ERR_TRANSPORT', `A call failed on ${this.selfName()}`, [this.spec.rank]));
  }

  /** Fails the communicator on every rank. */
  fail(fault: Fault): void {
    if (this.fault) return;
    this.stop(fault);
    this.engine.line?.post({ is: 'fail', group: this.spec.id, fault });
  }

  /** Rejects what is still pending, on this rank only. */
  close(): void {
    const message = 'The communicator is closed. Make calls before close(), and let them settle.';
    this.stop({ code: 'ERR_CLOSED', message, ranks: [this.spec.rank] });
    this.engine.removeGroup(this);
    this.engine.line?.post({ is: 'close', group: this.spec.id });
  }

  /** Ends every link, and then every call, so that no memory is touched after its call has settled. */
  stop(fault: Fault): void {
    if (this.fault) return;
    this.fault = fault;
    for (const route of this.routes.values()) {
      if (route.link) this.engine.unwatch(route.link);
      route.link?.close();
      route.link = undefined;
    }
    for (const task of this.tasks()) {
      const calls = task.pendingCalls();
      task.clear();
      for (const call of calls) this.engine.settle(call, this.errorOf(fault));
    }
    this.mailboxes.clear();
  }

  tasks(): Task[] {
    return [this.collectives, ...this.mailboxes.values()];
  }

  listeningMailboxes(): Mailbox[] {
    return [...this.mailboxes.values()].filter((mailbox) => mailbox.isListening());
  }

  stats(): LinkStats[] {
    const used = [...this.routes.values()].filter(
      (route) => route.link ?? route.slicesSent + route.slicesReceived > 0,
    );
    return used.map((route) => ({
      peer: route.peer,
      channel: route.channel === Channel.Collectives ? 'collectives' : 'messages',
      transport: transportNameWith(this.spec, route.peer),
      ...route.counters(),
      ...(route.link?.details && { details: route.link.details() }),
    }));
  }

  selfName(): string {
    return nameOf(partyOf(this.spec, this.spec.rank));
  }

  private mailboxOf(peer: number): Mailbox {
    let mailbox = this.mailboxes.get(peer);
    if (!mailbox) this.mailboxes.set(peer, (mailbox = new Mailbox(this, peer)));
    return mailbox;
  }

  private errorOf(fault: Fault): RingwireError {
    const error = RingwireError.from(fault);
    error.recentCalls = this.history.recent().slice(-RECENT_CALLS_IN_ERRORS).map(describeCall);
    return error;
  }
}
