import { performance } from 'node:perf_hooks';

import type { Line } from '../control/line.js';
import type { ControlToEngine, EngineToControl } from '../control/protocol.js';
import type { RingwireError } from '../errors.js';
import { native } from '../native/core.js';
import { TRANSPORT_TABLE } from '../transports/index.js';
import type { Link } from '../transports/link.js';
import type { Call } from './call.js';
import type { Group } from './group.js';
import type { Task } from './task.js';
import { Watchdog } from './watchdog.js';

/** A peer that missed the request for an edge has its slice visible well within this time. */
const ARMING_MS = 0.005;

/** Moves the calls of every communicator on this thread. It never blocks; drivers decide how to wait. */
export class Engine {
  /** Readable when `wake` has something to do. */
  readonly poller = native.createPoller();
  readonly watchdog: Watchdog;
  /** The tasks that have pending calls. */
  readonly active: Task[] = [];
  /** Some rank of the job has to share its core, so waiting must give the core up. */
  crowded = false;
  /** Changes whenever a call settles. */
  settledCalls = 0;
  private readonly groups = new Map<string, Group>();
  private readonly links = new Map<number, Link>();
  private readonly ready = new Int32Array(new ArrayBuffer(256));

  /** A world of one has no control thread, and so no line to it. */
  constructor(readonly line: Line<EngineToControl, ControlToEngine> | undefined) {
    this.watchdog = new Watchdog(this);
    if (line) native.addToPoller(this.poller, line.bell, false);
  }

  /** Moves every task as far as it goes, and returns whether any did. */
  advance(): boolean {
    this.readMail();
    const { active } = this;
    let moved = false;
    for (let i = active.length - 1; i >= 0; i--) {
      const task = active[i];
      try {
        if (!task.isIdle() && task.advance()) moved = task.moved = true;
      } catch (error) {
        task.group.failWith(error);
      }
      if (task.isIdle()) {
        moved = true;
        task.listed = false;
        const last = active.pop()!;
        if (last !== task) active[i] = last;
      }
    }
    return moved;
  }

  settle(call: Call, error: RingwireError | undefined): void {
    this.settledCalls = (this.settledCalls + 1) & 0xfffffff;
    call.settle(error);
  }

  activate(task: Task): void {
    if (task.listed) return;
    task.listed = task.moved = true;
    this.active.push(task);
  }

  /** Returns for how many milliseconds the driver may sleep on the poller, or 0 if something moved after all. */
  prepareToSleep(): number {
    for (const task of this.active) for (const route of task.waitsOn()) route.link?.arm();
    // A peer may be unable to do its part until this rank has taken its early messages.
    const groups = new Set(this.active.map((task) => task.group));
    const listening = [...groups].flatMap((group) => group.listeningMailboxes());
    for (const mailbox of listening) mailbox.waitsOn()[0].link!.arm();
    const armed = performance.now();
    do if (this.advance() || listening.some((mailbox) => mailbox.takeEarly())) return 0;
    while (performance.now() - armed < ARMING_MS);
    for (const task of this.active) {
      for (const route of task.waitsOn()) {
        const reason = route.link?.ended;
        if (reason === undefined || route.troubleReported) continue;
        route.troubleReported = true;
        this.line?.post({ is: 'ended', group: task.group.spec.id, peer: route.peer, reason });
      }
    }
    return this.watchdog.check(performance.now());
  }

  /** Tells links of their edges, waiting up to `timeoutMs` for the first. */
  wake(timeoutMs: number): void {
    const count = native.poll(this.poller, timeoutMs, this.ready);
    for (let i = 0; i < count; i++) this.links.get(this.ready[i])?.wake(this.ready[i]);
  }

  readMail(): void {
    if (this.line !== undefined && this.line.hasMail()) for (const mail of this.line.take()) this.obey(mail);
  }

  addGroup(group: Group): void {
    this.groups.set(group.spec.id, group);
    this.crowded ||= group.crowded;
  }

  removeGroup(group: Group): void {
    this.groups.delete(group.spec.id);
  }

  watch(link: Link): void {
    link.descriptors.forEach((descriptor, index) => {
      native.addToPoller(this.poller, descriptor, index === 0 && link.wakesOnWritable);
      this.links.set(descriptor, link);
    });
    // An edge may have come and gone before the link was watched.
    link.wake(link.descriptors[0]);
  }

  unwatch(link: Link): void {
    for (const descriptor of link.descriptors) this.links.delete(descriptor);
  }

  private obey(mail: ControlToEngine): void {
    const group = this.groups.get(mail.group);
    if (mail.is === 'failed') group?.fail(mail.fault);
    else if (!group?.attach(mail.peer, mail.channel, mail.socket, mail.held))
      TRANSPORT_TABLE[mail.transport].discard(mail.held);
  }
}
