import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

import { routesTo } from '../bootstrap/addresses.js';
import type { Card } from '../bootstrap/card.js';
import { errnoOf, messageOf } from '../errors.js';
import { log } from '../log.js';
import type { Address, Connection } from '../net/connection.js';
import { dial } from '../net/dial.js';
import { listenerKey } from '../net/handshake.js';
import { OpenQuestions, outcomeOf } from './calls.js';
import { drain } from './drain.js';
import { isWellFormed } from './notices.js';
import type { Enrolment, Envelope, Hello, Notice, PeerMethods, Status } from './protocol.js';
import { RecentMap } from './recent-map.js';

const REMEMBERED_NOTICES = 4096;
const REPLAYED_NOTICES = 32;
const GOODBYE_DRAIN_MS = 1000;
/** Ranks tend to exit together, so a rank waits before it looks for someone else to watch. */
const REWATCH_MS = 50;

class Peer {
  /** Two ranks that dial each other at once keep both connections. */
  readonly connections = new Set<Connection>();
  readonly questions = new OpenQuestions();
  connecting: Promise<void> | undefined;
  /** The TCP address that has worked. */
  route: Address | undefined;
  engaged = true;
  /** Why it is no longer there. */
  gone: Error | undefined;
  /** Its process is known to be over, and not merely out of reach. */
  ended = false;
  farewell: Map<string, Status> | undefined;
}

export type PeerHandlers = {
  [Method in keyof PeerMethods]: (
    from: number,
    ...params: Parameters<PeerMethods[Method]>
  ) => ReturnType<PeerMethods[Method]>;
};

export function keyOf(secret: Uint8Array, card: Card): Buffer {
  return listenerKey(secret, card.unixName);
}

/**
 * Control connections to other members. A rank keeps one to the next member, and one to each that it has had
 * to do with. Only the end of such a connection, without a goodbye, means that a member is dead.
 */
export class Mesh {
  readonly member: number;
  readonly cards: Map<number, Card>;
  readonly handlers: Partial<PeerHandlers> = {};
  readonly noticeListeners: ((notice: Notice) => void)[] = [];
  readonly departureListeners: (() => void)[] = [];
  /** A joiner that has no place yet. What it sees of the job, or the job of it, is no news. */
  bystander: boolean;
  private readonly peers = new Map<number, Peer>();
  private readonly notices = new RecentMap<string, Notice>(REMEMBERED_NOTICES);
  /** Whether this rank has an open communicator, or is making its first. */
  engaged: boolean;
  private readonly abandoned = new AbortController();
  private watching = false;
  private goodbye: Envelope | undefined;

  constructor(private readonly enrolment: Enrolment) {
    this.member = enrolment.member;
    this.cards = new Map(enrolment.cards);
    this.bystander = enrolment.size === 0;
    this.engaged = !this.bystander;
    setMaxListeners(0, this.abandoned.signal);
  }

  hasGone(member: number): boolean {
    return this.peerOf(member).gone !== undefined;
  }

  hasEnded(member: number): boolean {
    return this.peerOf(member).ended;
  }

  /** Whether this rank has to listen on more than loopback. */
  spansMachines(): boolean {
    const { machineKey } = this.cards.get(this.member)!;
    return (
      this.enrolment.settings.remoteJoiners ||
      [...this.cards.values()].some((card) => card.machineKey !== machineKey)
    );
  }

  /** What a member said of a group as it exited, if it has. */
  farewellOf(member: number, group: string): Status | undefined {
    const { farewell } = this.peerOf(member);
    const unknown = { fault: undefined, calls: [], stalled: false, waitsOn: [] };
    return farewell && { ...unknown, ...farewell.get(group), state: 'exited' };
  }

  async ask<Method extends keyof PeerMethods>(
    member: number,
    method: Method,
    ...params: Parameters<PeerMethods[Method]>
  ): Promise<Awaited<ReturnType<PeerMethods[Method]>>> {
    await this.connect(member);
    const peer = this.peerOf(member);
    const [connection] = peer.connections;
    if (!connection) throw peer.gone ?? new Error('its connection has ended');
    return peer.questions.ask<never>((id) => post(connection, { is: 'ask', id, method, params }));
  }

  /** Resolves once there is a control connection. */
  async connect(member: number): Promise<void> {
    const peer = this.peerOf(member);
    if (peer.gone) throw peer.gone;
    if (peer.connecting ?? peer.connections.size === 0) {
      peer.connecting ??= this.dial(member, false)
        .then((connection) => this.serve(member, connection, { member: this.member }))
        .catch((error: unknown) => {
          // A member that is known to have listened, and no longer does, has ended.
          if (
            errnoOf(error) === 'ECONNREFUSED' &&
            (this.watching || this.bystander) &&
            peer.connections.size === 0
          )
            this.forget(member, error as Error, !/timed out|unreachable|no route/i.test(messageOf(error)));
          throw error;
        })
        .finally(() => (peer.connecting = undefined));
      await peer.connecting;
    }
  }

  /** A new authenticated connection. */
  async dial(member: number, overTcp: boolean): Promise<Connection> {
    const peer = this.peerOf(member);
    const card = this.cards.get(member)!;
    const { secret, settings } = this.enrolment;
    const routes = peer.route ? [peer.route] : routesTo(card, this.cards.get(this.member)!, overTcp);
    const { connection, address } = await dial(routes, {
      key: keyOf(secret, card),
      silenceMs: settings.hostSilenceMs,
      signal: this.abandoned.signal,
    });
    if (settings.debug && address.port)
      log(`rank ${this.member} reached rank ${member} at ${address.host} port ${address.port}`);
    if (routes.length > 1) peer.route = address;
    return connection;
  }

  /** Takes over a control connection, after sending `hello` if this end dialled. Resolves when the peer has spoken. */
  serve(member: number, connection: Connection, hello?: Hello): Promise<void> {
    const peer = this.peerOf(member);
    peer.connections.add(connection);
    if (hello) post(connection, hello);
    post(connection, { is: 'state', engaged: this.engaged });
    for (const notice of [...this.notices.values()].slice(-REPLAYED_NOTICES))
      post(connection, { is: 'notice', notice });
    if (this.goodbye) post(connection, this.goodbye);
    return new Promise((resolve, reject) => {
      // Until it has spoken, the peer may not know of this connection, and so may exit without a goodbye on it.
      let heard = false;
      const read = async (): Promise<never> => {
        for (;;) {
          this.obey(member, connection, await connection.receive<Envelope>());
          heard = true;
          resolve();
        }
      };
      read().catch((error: Error) => {
        connection.close();
        peer.connections.delete(connection);
        if (heard) this.part(member, error);
        else if (peer.connections.size === 0) peer.questions.rejectAll(error);
        reject(error);
      });
    });
  }

  announce(notice: Notice): void {
    const key = notice.is === 'lost' ? `lost ${notice.member}` : `${notice.is} ${notice.group}`;
    if (this.notices.has(key)) return;
    this.notices.set(key, notice);
    this.postToAll({ is: 'notice', notice });
    for (const listener of this.noticeListeners) listener(notice);
    if (notice.is === 'lost') this.forget(notice.member, new Error(notice.reason), notice.ended);
  }

  setEngaged(engaged: boolean): void {
    if (engaged !== this.engaged) this.postToAll({ is: 'state', engaged });
    this.engaged = engaged;
    this.watching = true;
    void this.watchNext();
  }

  async leave(statuses: [string, Status][]): Promise<void> {
    this.goodbye = { is: 'goodbye', statuses };
    this.postToAll(this.goodbye);
    const flushed = Promise.all(this.connections().map((connection) => connection.flushed()));
    await Promise.race([flushed, sleep(GOODBYE_DRAIN_MS)]);
    await drain(() => this.connections().map((connection) => connection.fd), GOODBYE_DRAIN_MS);
  }

  abandon(): void {
    this.abandoned.abort();
    for (const connection of this.connections()) connection.close();
  }

  private obey(member: number, connection: Connection, envelope: Envelope): void {
    const peer = this.peerOf(member);
    switch (envelope.is) {
      case 'ask': {
        const handler = this.handlers[envelope.method] as (from: number, ...params: unknown[]) => unknown;
        const answer = outcomeOf(() => handler(member, ...envelope.params));
        return void answer.then((outcome) => post(connection, { is: 'answer', id: envelope.id, outcome }));
      }
      case 'answer':
        return peer.questions.answer(envelope.id, envelope.outcome);
      case 'notice':
        if (!isWellFormed(envelope.notice)) throw new Error('it sent a malformed notice');
        // A member that was cut off has lost the others just as they have lost it.
        if (envelope.notice.is === 'lost' && peer.gone) return;
        return this.announce(envelope.notice);
      case 'state':
        peer.engaged = envelope.engaged;
        return;
      case 'goodbye':
        peer.farewell = new Map(envelope.statuses);
        return;
      default:
        throw new Error('it sent a malformed message');
    }
  }

  private part(member: number, error: Error): void {
    const peer = this.peerOf(member);
    if (peer.gone) return;
    const closed = ['EPIPE', 'ECONNRESET'].includes(errnoOf(error) ?? '');
    if (peer.farewell === undefined && peer.engaged && !this.bystander) {
      const reason = closed
        ? 'its process ended without a goodbye'
        : `its host stopped answering (${messageOf(error)})`;
      this.announce({ is: 'lost', member, reason, ended: closed });
    }
    this.forget(member, new Error('its process has ended'), closed);
  }

  private forget(member: number, why: Error, ended: boolean): void {
    const peer = this.peerOf(member);
    if (peer.gone) return;
    peer.gone = why;
    peer.ended = ended;
    for (const listener of this.departureListeners) listener();
    peer.questions.rejectAll(why);
    setTimeout(() => void this.watchNext(), REWATCH_MS);
  }

  /** Keeps the ring of connections closed, so that every death is seen and every notice gets round. */
  private async watchNext(): Promise<void> {
    const members = [...this.cards.keys()].sort((a, b) => a - b);
    const position = members.indexOf(this.member);
    for (const member of [...members.slice(position + 1), ...members.slice(0, position)]) {
      if (!this.watching || !this.engaged || this.goodbye) return;
      try {
        return await this.connect(member);
      } catch {
        // It has left. A call that needs it finds that out for itself.
      }
    }
  }

  private peerOf(member: number): Peer {
    let peer = this.peers.get(member);
    if (!peer) this.peers.set(member, (peer = new Peer()));
    return peer;
  }

  private connections(): Connection[] {
    return [...this.peers.values()].flatMap((peer) => [...peer.connections]);
  }

  private postToAll(envelope: Envelope): void {
    for (const connection of this.connections()) post(connection, envelope);
  }
}

/** A failed send needs no handling: the connection's reader learns of it too. */
function post(connection: Connection, message: Envelope | Hello): void {
  connection.send(message).catch(() => undefined);
}
