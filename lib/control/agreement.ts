/**
 * Chooses a communicator's successor. A coordinator calls the roll, and then has the result confirmed by
 * single-decree Paxos. Any waiting rank may coordinate, and does once no lower one seems to. So timing only
 * affects who is left out, and never whether ranks agree.
 */
import { setTimeout as sleep } from 'node:timers/promises';

import { listRanks, RingwireError } from '../errors.js';
import type { Mesh } from './mesh.js';
import type { Attendance, Decision, Motion, Vote } from './protocol.js';
import { isQuorum } from './quorum.js';
import { ROLL_CALL_MS, type Succession, type Successions } from './successions.js';

const PULSE_MS = 20;
const TAKE_OVER_MS = 4 * ROLL_CALL_MS;
/** A rank that is stopped for less is not left out, however short the deadline. */
const MIN_PATIENCE_MS = 2 * ROLL_CALL_MS;
const BALLOT_MS = 1000;
/** How long voting may take, after the time that ranks have to come. */
const VOTING_MS = 5000;

export class Agreement {
  private readonly succession: Succession;
  private readonly ranks: number[];
  private readonly stances = new Map<number, Attendance['stance']>();
  private readonly calling = new Set<number>();
  /** By rank, on the clock below. */
  private readonly heardAt: number[];
  /** Stands still while this process is stopped, or it would wake to find every other rank silent. */
  private clock = 0;
  private lastPulse = performance.now();
  private readonly startedAt = this.lastPulse;
  private highestBallot = 0;

  constructor(
    private readonly mesh: Mesh,
    private readonly successions: Successions,
    private readonly motion: Motion,
  ) {
    this.succession = successions.of(motion.group);
    this.ranks = [...motion.members.keys()];
    this.heardAt = this.ranks.map(() => 0);
  }

  async reach(): Promise<Decision> {
    const { succession, motion } = this;
    succession.offer = motion.lineup ? 'regroup' : 'shrink';
    this.stances.set(motion.rank, succession.offer);
    succession.wake();
    try {
      while (!succession.decision) {
        const now = performance.now();
        this.clock += Math.min(now - this.lastPulse, BALLOT_MS / 2);
        this.lastPulse = now;
        this.checkHope();
        if (this.mayLead(now)) await this.lead();
        if (!succession.decision) await succession.change(PULSE_MS);
      }
      return succession.decision;
    } finally {
      succession.offer = undefined;
    }
  }

  private checkHope(): void {
    const { members, rank, timeoutMs } = this.motion;
    if (this.mesh.hasGone(members[rank])) throw leftOut(rank);
    const living = this.ranks.filter((other) => !this.mesh.hasGone(members[other]));
    if (!this.isQuorum(living)) throw this.minority(living);
    if (this.clock < timeoutMs + VOTING_MS) return;
    const message = `The ranks did not agree on who is left within ${timeoutMs + VOTING_MS} ms. Call shrink() again.`;
    throw new RingwireError('ERR_TIMEOUT', message, this.others(this.present()));
  }

  private mayLead(now: number): boolean {
    const { members, rank } = this.motion;
    const ahead = members.slice(0, rank).filter((member) => !this.mesh.hasGone(member)).length;
    return now - Math.max(this.startedAt, this.succession.ledAt) >= TAKE_OVER_MS * Math.log2(1 + ahead);
  }

  private async lead(): Promise<void> {
    const { members, lineup } = this.motion;
    for (const rank of this.others([this.motion.rank])) void this.call(rank);
    const [present, awaited] = [this.present(), this.ranks.filter((rank) => this.isAwaited(rank))];
    if (!this.isQuorum([...present, ...awaited])) throw this.minority([...present, ...awaited]);
    if (awaited.length > 0) return;
    const unanimous = this.ranks.every((rank) => this.stances.get(rank) === 'regroup');
    const own: Decision =
      lineup && unanimous && present.length === members.length
        ? { ...lineup, regrouped: true }
        : { members: present.map((rank) => members[rank]), newcomers: [], regrouped: false };

    const ballot = (Math.floor(this.highestBallot / members.length) + 1) * members.length + this.motion.rank;
    const promises = await this.poll(ballot, undefined);
    const earlier = promises?.flatMap(({ accepted }) => accepted ?? []).sort((a, b) => b.ballot - a.ballot);
    const proposal = earlier?.[0]?.proposal ?? own;
    if (promises && (await this.poll(ballot, proposal))) this.learn(proposal);
    else await sleep(Math.random() * ROLL_CALL_MS);
  }

  private async call(rank: number): Promise<void> {
    const { group, members } = this.motion;
    if (this.calling.has(rank) || this.mesh.hasGone(members[rank])) return;
    this.calling.add(rank);
    try {
      const { stance, decision } = await this.mesh.ask(
        members[rank],
        'rollCall',
        group,
        this.motion.rank < rank,
      );
      this.stances.set(rank, stance);
      this.heardAt[rank] = this.clock;
      this.learn(decision);
      this.succession.wake();
      if (stance !== 'busy') await sleep(ROLL_CALL_MS);
    } catch {
      // The mesh notes a process that has ended. Any other failure counts as silence.
      this.succession.wake();
      await sleep(PULSE_MS);
    }
    this.calling.delete(rank);
  }

  private isAwaited(rank: number): boolean {
    const { members, timeoutMs, silenceMs } = this.motion;
    if (this.mesh.hasGone(members[rank]) || (this.stances.get(rank) ?? 'busy') !== 'busy') return false;
    return this.clock < Math.max(MIN_PATIENCE_MS, Math.min(timeoutMs, this.heardAt[rank] + silenceMs));
  }

  private present(): number[] {
    const { members, rank: own, silenceMs } = this.motion;
    const isSilent = (rank: number): boolean => rank !== own && this.clock > this.heardAt[rank] + silenceMs;
    return this.ranks.filter((rank) => {
      const stance = this.stances.get(rank);
      return (
        (stance === 'shrink' || stance === 'regroup') && !this.mesh.hasGone(members[rank]) && !isSilent(rank)
      );
    });
  }

  /** The votes of a quorum for this ballot, or undefined if there is none. */
  private async poll(ballot: number, proposal: Decision | undefined): Promise<Vote[] | undefined> {
    const { group, members, rank: own } = this.motion;
    const ayes = new Map<number, Vote>();
    const carried = (): boolean => this.isQuorum([...ayes.keys()]);
    await new Promise((close) => {
      const votes = this.ranks.map(async (rank) => {
        const vote =
          rank === own
            ? this.successions.vote(group, ballot, proposal)
            : await this.mesh.ask(members[rank], 'vote', group, ballot, proposal);
        this.highestBallot = Math.max(this.highestBallot, vote.promised);
        this.learn(vote.decision);
        if (vote.promised === ballot) ayes.set(rank, vote);
        if (vote.decision ?? carried()) close(undefined);
      });
      void Promise.allSettled(votes).then(close);
      setTimeout(close, BALLOT_MS);
    });
    return carried() && !this.succession.decision ? [...ayes.values()] : undefined;
  }

  private learn(decision: Decision | undefined): void {
    if (decision) this.mesh.announce({ is: 'decided', group: this.motion.group, decision });
  }

  private isQuorum(ranks: readonly number[]): boolean {
    const { quorum, members } = this.motion;
    return isQuorum(quorum, members.length, ranks, (rank) => this.mesh.hasEnded(members[rank]));
  }

  private others(ranks: readonly number[]): number[] {
    const excepted = new Set(ranks);
    return this.ranks.filter((rank) => !excepted.has(rank));
  }

  private minority(left: readonly number[]): RingwireError {
    const missing = this.others(left);
    const message =
      `Cannot go on without ${listRanks(missing)}: that leaves ${left.length} of ${this.ranks.length} ranks, and it takes ` +
      'a majority, or exactly half with rank 0, to rule out that the others are going on too. Restart from a ' +
      "checkpoint. With the setting quorum: 'survivors', fewer may go on when the other processes are known to have ended.";
    return new RingwireError('ERR_PEER_LOST', message, missing);
  }
}

export function leftOut(rank: number): RingwireError {
  const message =
    `Rank ${rank} was left out: it was stopped, cut off or too late, and the other ranks have given up on it. ` +
    'End this process. A new one can join the job in its place.';
  return new RingwireError('ERR_PEER_LOST', message, [rank]);
}
