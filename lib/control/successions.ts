import { setTimeout as sleep } from 'node:timers/promises';

import type { Groups } from './groups.js';
import type { Mesh } from './mesh.js';
import type { Attendance, Decision, Vote } from './protocol.js';
import { RecentMap } from './recent-map.js';

const REMEMBERED_SUCCESSIONS = 4096;
/** How long a roll call is held for a rank that may be about to come. */
export const ROLL_CALL_MS = 100;

/** This rank's part in choosing one communicator's successor. It votes as a Paxos acceptor, even when it is busy. */
export class Succession {
  /** Set while the program waits for the successor. */
  offer: 'shrink' | 'regroup' | undefined;
  decision: Decision | undefined;
  /** When a coordinator of lower rank last called. */
  ledAt = -Infinity;
  promised = 0;
  accepted: Vote['accepted'];
  private wakers: (() => void)[] = [];

  /** Resolves at the next `wake`, or after `ms`. */
  async change(ms: number): Promise<void> {
    await Promise.race([new Promise<void>((resolve) => this.wakers.push(resolve)), sleep(ms)]);
  }

  wake(): void {
    for (const wake of this.wakers.splice(0)) wake();
  }
}

/** Answers coordinators, and remembers decisions. */
export class Successions {
  private readonly all = new RecentMap<string, Succession>(REMEMBERED_SUCCESSIONS);

  constructor(
    mesh: Mesh,
    private readonly groups: Groups,
  ) {
    mesh.handlers.rollCall = (_from, group, leads) => this.attend(group, leads);
    mesh.handlers.vote = (_from, group, ballot, proposal) => this.vote(group, ballot, proposal);
    mesh.noticeListeners.push((notice) => {
      if (notice.is === 'decided') {
        for (const [member, card] of notice.decision.newcomers) mesh.cards.set(member, card);
        this.of(notice.group).decision = notice.decision;
      }
      for (const succession of this.all.values()) succession.wake();
    });
  }

  of(group: string): Succession {
    if (!this.all.has(group)) this.all.set(group, new Succession());
    return this.all.get(group)!;
  }

  /** Promises to take no lower ballot, and with a proposal also accepts it. */
  vote(group: string, ballot: number, proposal: Decision | undefined): Vote {
    const succession = this.of(group);
    if (ballot >= succession.promised) {
      succession.promised = ballot;
      if (proposal) succession.accepted = { ballot, proposal };
    }
    const { promised, accepted, decision } = succession;
    return { promised, accepted, decision };
  }

  private async attend(group: string, leads: boolean): Promise<Attendance> {
    const succession = this.of(group);
    const stance = (): Attendance['stance'] =>
      succession.offer ?? (this.groups.statusOf(group).state === 'closed' ? 'closed' : 'busy');
    if (stance() === 'busy' && !succession.decision) await succession.change(ROLL_CALL_MS);
    if (leads) succession.ledAt = performance.now();
    return { stance: stance(), decision: succession.decision };
  }
}
