import { setTimeout as sleep } from 'node:timers/promises';

import type { Card } from '../bootstrap/card.js';
import { withDeadline } from '../bootstrap/deadline.js';
import { parentOf, relaysTo } from '../bootstrap/roster.js';
import { errnoOf, messageOf, RingwireError, toFault } from '../errors.js';
import { native } from '../native/core.js';
import type { Connection } from '../net/connection.js';
import { Listener } from '../net/listener.js';
import { log } from '../log.js';
import { Agreement } from './agreement.js';
import { Diagnosis } from './diagnosis.js';
import { Groups } from './groups.js';
import type { Line } from './line.js';
import { LinkBroker } from './link-broker.js';
import { Lobby } from './lobby.js';
import { keyOf, Mesh } from './mesh.js';
import type { ControlToEngine, Decision, EngineToControl, Enrolment, Hello, Motion } from './protocol.js';
import { Successions } from './successions.js';

const ROSTER_RETRY_MS = 10;
/** How long a parent on another host may refuse connections: it listens only once it has the roster itself. */
const ROSTER_PATIENCE_MS = 60_000;
/** A parent that is itself waiting gives up this much sooner, so that its children learn whom to blame. */
const RELAY_MS = 1000;
/** How long accepting may keep failing before the job is told. */
const SHORTAGE_PATIENCE_MS = 1000;

/** Everything that the control thread does for one rank. */
export class ControlPlane {
  readonly mesh: Mesh;
  readonly groups: Groups;
  readonly roster: Promise<Card[]>;
  readonly lobby: Lobby;
  private readonly successions: Successions;
  private readonly diagnosis: Diagnosis;
  private readonly broker: LinkBroker;
  private readonly listeners: Listener[] = [];
  /** Proven connections that are not yet the mesh's or a link's. */
  private readonly greeting = new Set<Connection>();
  /** The socket for other machines, until the roster shows whether there are any. */
  private undecided: number | undefined;
  private shortage = { since: -Infinity, last: -Infinity };

  constructor(
    private readonly enrolment: Enrolment,
    private readonly line: Line<ControlToEngine, EngineToControl>,
    waitingJoiners: Int32Array,
  ) {
    this.mesh = new Mesh(enrolment);
    this.groups = new Groups(this.mesh, line);
    this.diagnosis = new Diagnosis(this.mesh, this.groups);
    this.broker = new LinkBroker(this.mesh, this.groups, this.diagnosis, line);
    this.successions = new Successions(this.mesh, this.groups);
    this.lobby = new Lobby(this.mesh, enrolment, waitingJoiners);
    this.mesh.handlers.roster = () => this.roster;
    line.listen((message) => this.obey(message));
    this.listen(enrolment.sockets.unix, true);
    this.listen(enrolment.sockets.loopback, false);
    this.undecided = enrolment.sockets.everywhere;
    this.roster = this.learnRoster();
  }

  /** Obeys what the engine has said so far, ahead of a request that came another way. */
  catchUp(): void {
    for (const message of this.line.take()) this.obey(message);
  }

  async agree(motion: Motion): Promise<Decision> {
    const decision = await new Agreement(this.mesh, this.successions, motion).reach();
    const scribe = motion.members.find((member) => decision.regrouped || decision.members.includes(member));
    // The join file follows the whole job, and not the parts that split() makes.
    if (scribe === this.mesh.member && !motion.group.includes('.'))
      await this.lobby.publish(decision.members).catch((error: unknown) => log(messageOf(error)));
    return decision;
  }

  async leave(failure: string | undefined): Promise<void> {
    if (failure !== undefined && this.mesh.engaged)
      this.mesh.announce({ is: 'lost', member: this.mesh.member, reason: failure, ended: true });
    await this.mesh.leave(await this.groups.finish());
  }

  abandon(): void {
    for (const held of [...this.listeners, ...this.greeting]) held.close();
    if (this.undecided !== undefined) native.release(this.undecided);
    this.undecided = undefined;
    this.mesh.abandon();
  }

  failAll(error: unknown, context: string): void {
    this.groups.failAll((group) => {
      const { rank } = group.spec;
      return toFault(error, 'ERR_TRANSPORT', `${context} on ${group.nameOf(rank)}`, [rank]);
    });
  }

  private obey(message: EngineToControl): void {
    if (message.is === 'open') return this.groups.add(message);
    const group = this.groups.get('wait' in message ? message.wait.group : message.group);
    if (!group) return;
    switch (message.is) {
      case 'link':
        return void this.broker.request(group, message.peer, message.channel);
      case 'ended':
        return void this.diagnosis.blame(group, message.peer, new Error(message.reason));
      case 'mismatch':
        return void this.diagnosis.explainMismatch(group, message.peer, message.fallback);
      case 'stalled':
        this.groups.noteWait(group, message.wait);
        this.diagnosis.probe(group, message.wait);
        return void (message.warn && this.diagnosis.warn(group, message.wait));
      case 'overdue':
        return void this.diagnosis.timeOut(group, message.wait);
      case 'fail':
        this.groups.fail(group, message.fault);
        return group.closeSockets();
      case 'close':
        return this.groups.close(group);
    }
  }

  private async learnRoster(): Promise<Card[]> {
    const { member, size, cards, settings } = this.enrolment;
    const roster =
      member === 0 || size === 0
        ? Array.from({ length: size }, (_, index) => cards.get(index)!)
        : await withDeadline(
            this.askParent(),
            settings.initTimeoutMs + RELAY_MS * relaysTo(member),
            `rank ${parentOf(member)} to pass on the ranks' addresses`,
            [parentOf(member)],
          );
    roster.forEach((card, index) => this.mesh.cards.set(index, card));
    const socket = this.undecided;
    this.undecided = undefined;
    if (socket === undefined) return roster;
    if (this.mesh.spansMachines()) this.listen(socket, false);
    else native.release(socket);
    return roster;
  }

  private async askParent(): Promise<Card[]> {
    const { member, cards } = this.enrolment;
    const parent = parentOf(member);
    const [own, theirs] = [cards.get(member)!, cards.get(parent)!];
    const deadline = performance.now() + (own.machineKey === theirs.machineKey ? 0 : ROSTER_PATIENCE_MS);
    for (let tries = 1; ; tries++) {
      try {
        return await this.mesh.ask(parent, 'roster');
      } catch (error) {
        if (error instanceof RingwireError) throw error;
        if (errnoOf(error) !== 'ECONNREFUSED' || performance.now() > deadline) {
          const message =
            `Rank ${member} on ${own.hostName} cannot reach rank ${parent} on ${theirs.hostName}: ${messageOf(error)}. ` +
            'If that rank is running, check firewalls and the settings interfaces and portRange.';
          throw new RingwireError('ERR_BOOTSTRAP', message, [parent]);
        }
      }
      await sleep(ROSTER_RETRY_MS * Math.min(tries, 20));
    }
  }

  private listen(socket: number, unix: boolean): void {
    const { secret, cards, member, settings } = this.enrolment;
    const listener = new Listener(socket, {
      unix,
      backlog: settings.listenBacklog,
      key: keyOf(secret, cards.get(member)!),
      onConnection: (connection) => {
        this.greeting.add(connection);
        void this.greet(connection)
          .catch(() => connection.close())
          .finally(() => this.greeting.delete(connection));
      },
      onError: (error) => this.noteShortage(error),
    });
    this.listeners.push(listener);
  }

  private async greet(connection: Connection): Promise<void> {
    connection.failAfterSilence(this.enrolment.settings.hostSilenceMs);
    const { member, link } = await connection.receive<Hello>();
    await (link ? this.broker.accept(connection, member, link) : this.mesh.serve(member, connection));
  }

  private noteShortage(error: unknown): void {
    const now = performance.now();
    const since = now - this.shortage.last < SHORTAGE_PATIENCE_MS ? this.shortage.since : now;
    this.shortage = { since, last: now };
    if (now - since >= SHORTAGE_PATIENCE_MS) this.failAll(error, 'Connections cannot be accepted');
  }
}
