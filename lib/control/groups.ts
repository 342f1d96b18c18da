import { CallHistory } from '../call-history.js';
import type { Fault } from '../errors.js';
import { type GroupSpec, partyOf, transportWith } from '../group-spec.js';
import { native } from '../native/core.js';
import { nameOf } from '../signature.js';
import type { Prearranged } from '../transports/link.js';
import { drain } from './drain.js';
import type { Line } from './line.js';
import type { Mesh } from './mesh.js';
import {
  type ControlToEngine,
  DRAIN_MS,
  type EngineToControl,
  type Notice,
  type Status,
  TICK_MS,
  type Wait,
} from './protocol.js';
import { RecentMap } from './recent-map.js';

const REMEMBERED_GROUPS = 4096;
/** How much a closed group remembers, and a goodbye tells. */
const LAST_CALLS = 4;
const LAST_GROUPS = 16;
/** A wait that has not been reported for this long is over. */
const WAIT_EXPIRY_MS = 5 * TICK_MS;

/** The control thread's side of a communicator. */
export class GroupState {
  fault: Fault | undefined;
  closed = false;
  /** Links opened or opening, by peer and channel. */
  readonly links = new Map<string, Promise<void>>();
  /** The sockets that the engine has been given. */
  readonly sockets = new Set<number>();
  stalledAt = -Infinity;
  lastStall: Status['lastStall'];
  private readonly ranks: Map<number, number>;

  constructor(
    readonly spec: GroupSpec,
    readonly history: CallHistory,
    /** By peer. An entry is taken out when it is used. */
    readonly prearranged: Map<number, Prearranged>,
  ) {
    this.ranks = new Map(spec.members.map((member, rank) => [member, rank]));
  }

  get usable(): boolean {
    return !this.fault && !this.closed;
  }

  rankOf(member: number): number | undefined {
    return this.ranks.get(member);
  }

  nameOf(rank: number): string {
    return nameOf(partyOf(this.spec, rank));
  }

  /** Frees what the control thread still holds of its links. */
  closeSockets(): void {
    for (const socket of this.sockets) native.release(socket);
    this.sockets.clear();
    for (const [peer, { local }] of this.prearranged) transportWith(this.spec, peer).abandon?.(local);
    this.prearranged.clear();
  }
}

export function peerLost(group: GroupState, rank: number, reason: string): Fault {
  const message =
    `Lost ${group.nameOf(rank)} (pid ${group.spec.cards[rank].pid}): ${reason}. ` +
    'See its own output for the cause. The others can go on with shrink().';
  return { code: 'ERR_PEER_LOST', message, ranks: [rank] };
}

/** This rank's communicators: which are open, which have failed and why, and what they wait for. */
export class Groups {
  /** Why each dead member is taken for dead. */
  readonly lost = new Map<number, string>();
  private readonly open = new Map<string, GroupState>();
  private readonly closed = new RecentMap<string, Status>(REMEMBERED_GROUPS);
  private readonly draining = new Map<GroupState, Promise<void>>();
  /** Another rank may be done with a group before this one has opened it. */
  private readonly earlyFaults = new RecentMap<string, Fault>(REMEMBERED_GROUPS);
  private readonly awaited = new Map<string, ((group: GroupState) => void)[]>();
  /** When each member was last reported as waited on. */
  private readonly waitedOn = new Map<number, number>();

  constructor(
    private readonly mesh: Mesh,
    private readonly line: Line<ControlToEngine, EngineToControl>,
  ) {
    mesh.noticeListeners.push((notice) => this.heed(notice));
    mesh.handlers.status = (_from, id) => this.statusOf(id);
  }

  get(id: string): GroupState | undefined {
    return this.open.get(id);
  }

  /** Waits for the group to be opened here. Undefined if it has been closed. */
  whenOpen(id: string): Promise<GroupState | undefined> {
    if (this.open.has(id) || this.closed.has(id)) return Promise.resolve(this.open.get(id));
    return new Promise((resolve) => this.awaited.set(id, [...(this.awaited.get(id) ?? []), resolve]));
  }

  add({ spec, history, prearranged }: EngineToControl & { is: 'open' }): void {
    const group = new GroupState(
      spec,
      new CallHistory(history as Int32Array<SharedArrayBuffer>),
      new Map(prearranged),
    );
    this.open.set(spec.id, group);
    this.mesh.setEngaged(true);
    const earlyFault = this.earlyFaults.get(spec.id);
    if (earlyFault) this.mark(group, earlyFault);
    for (const [member, reason] of this.lost) this.markLost(group, member, reason);
    for (const resolve of this.awaited.get(spec.id) ?? []) resolve(group);
    this.awaited.delete(spec.id);
  }

  /** Fails a group on every rank, unless it has failed or closed here already. */
  fail(group: GroupState, fault: Fault): void {
    if (group.usable) this.mesh.announce({ is: 'failed', group: group.spec.id, fault });
  }

  failAll(faultOf: (group: GroupState) => Fault): void {
    for (const group of this.open.values()) this.fail(group, faultOf(group));
  }

  close(group: GroupState): void {
    const { id } = group.spec;
    group.closed = true;
    this.closed.set(id, { ...this.briefStatusOf(id), state: 'closed' });
    this.open.delete(id);
    if (this.open.size === 0) this.mesh.setEngaged(false);
    const drained = this.drain(group).then(() => {
      group.closeSockets();
      this.draining.delete(group);
    });
    this.draining.set(group, drained);
  }

  async drained(id: string): Promise<void> {
    for (const [group, drained] of this.draining) if (group.spec.id === id) await drained;
  }

  /** Waits for peers to take what was sent, and returns what to tell them in the goodbye. */
  async finish(): Promise<[string, Status][]> {
    await Promise.all([...this.open.values(), ...this.draining.keys()].map((group) => this.drain(group)));
    const ids = [...this.closed.keys(), ...this.open.keys()].slice(-LAST_GROUPS);
    return ids.map((id) => [id, this.briefStatusOf(id)]);
  }

  noteWait(group: GroupState, { call, peers }: Wait): void {
    const now = performance.now();
    if (call !== undefined) [group.stalledAt, group.lastStall] = [now, { call, peers }];
    for (const peer of peers) this.waitedOn.set(group.spec.members[peer], now);
  }

  statusOf(id: string): Status {
    const since = performance.now() - WAIT_EXPIRY_MS;
    const waitsOn = [...this.waitedOn].filter(([, at]) => at > since).map(([member]) => member);
    const group = this.open.get(id);
    if (!group) {
      return {
        state: 'unopened',
        fault: this.earlyFaults.get(id),
        calls: [],
        stalled: false,
        ...this.closed.get(id),
        waitsOn,
      };
    }
    const calls = group.history.recent();
    return {
      state: 'open',
      fault: group.fault,
      calls,
      stalled: group.stalledAt > since,
      // A wait in an earlier collective is over.
      lastStall: group.lastStall?.call === calls.at(-1)?.call ? group.lastStall : undefined,
      waitsOn,
    };
  }

  private briefStatusOf(id: string): Status {
    const status = this.statusOf(id);
    return {
      ...status,
      calls: status.calls.slice(-LAST_CALLS),
      stalled: false,
      lastStall: undefined,
      waitsOn: [],
    };
  }

  private drain(group: GroupState): Promise<void> {
    const anyLost = (): boolean => [...this.lost.keys()].some((member) => group.rankOf(member) !== undefined);
    return drain(() => (group.fault || anyLost() ? [] : group.sockets), DRAIN_MS);
  }

  private heed(notice: Notice): void {
    if (notice.is === 'lost') {
      this.lost.set(notice.member, notice.reason);
      for (const group of this.open.values()) this.markLost(group, notice.member, notice.reason);
    } else if (notice.is === 'failed') {
      const group = this.open.get(notice.group);
      if (group) this.mark(group, notice.fault);
      else this.earlyFaults.set(notice.group, notice.fault);
    }
  }

  private markLost(group: GroupState, member: number, reason: string): void {
    const rank = group.rankOf(member);
    if (rank !== undefined) this.mark(group, peerLost(group, rank, reason));
  }

  private mark(group: GroupState, fault: Fault): void {
    if (group.fault) return;
    group.fault = fault;
    this.line.notify({ is: 'failed', group: group.spec.id, fault });
  }
}
