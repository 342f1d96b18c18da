import * as calls from './api/calls.js';
import type { Dispatcher } from './api/dispatcher.js';
import type { CallOptions } from './api/options.js';
import { checkInteger, show } from './api/request.js';
import { leftOut } from './control/agreement.js';
import type { Applicant, Decision, Lineup, Motion } from './control/protocol.js';
import { RingwireError } from './errors.js';
import type { GroupSpec } from './group-spec.js';
import type { Job } from './job.js';
import type { Runner } from './runner.js';

export interface ShrinkOptions {
  /** How long the other ranks have to call `shrink()` before they are left out. In place of the setting. */
  timeoutMs?: number;
}

/** A process that has joined the running job, and waits in `init()` for a place. */
export interface Joiner {
  readonly hostName: string;
  readonly pid: number;
  /** Whether it was started to stand by, and not in place of a rank. */
  readonly spare: boolean;
}

/** If the first collective uses up the deadline, the ranks that waited in it still need time to learn that it failed. */
const LAST_CALL_MS = 1000;

const applicants = new WeakMap<Joiner, Applicant>();

/** A communicator has at most one successor, whose id counts the epoch. */
export function successorOf(group: string): string {
  const [, stem, epoch = 0] = /^(.*?)(?:~(\d+))?$/.exec(group)!;
  return `${stem}~${Number(epoch) + 1}`;
}

/** Replaces one communicator by its successor, a `T`. The control threads choose who is in that. */
export class Succession<T> {
  private successor: T | undefined;

  constructor(
    private readonly job: Job,
    private readonly spec: GroupSpec,
    private readonly runner: Runner,
    private readonly dispatcher: Dispatcher,
    private readonly open: (spec: GroupSpec, formerRanks: (number | undefined)[]) => T,
  ) {}

  async shrink(options: ShrinkOptions = {}): Promise<T> {
    const timeLeft = this.startClock(options);
    // If nothing has failed yet, this lets every rank finish its earlier collectives.
    await this.dispatcher.start(calls.barrier, undefined, options).catch(() => undefined);
    return this.follow(await this.agree(this.move(timeLeft())));
  }

  shrinkSync(options: ShrinkOptions = {}): T {
    const timeLeft = this.startClock(options);
    try {
      this.dispatcher.block(calls.barrier, undefined, options);
    } catch {
      // As in shrink().
    }
    const motion = this.move(timeLeft());
    return this.follow(this.job.control?.agreeSync(motion) ?? this.decideAlone(motion));
  }

  async regroup(
    list: readonly (number | Joiner)[] | undefined,
    options: CallOptions = {},
  ): Promise<T | null> {
    const timeLeft = this.startClock(options);
    const own = this.spec.rank === 0 ? this.readLineup(list) : undefined;
    const [lineup] = (await this.dispatcher.start(calls.allgatherObject, own, options)) as Lineup[];
    const decision = await this.agree(this.move(timeLeft(), lineup));
    if (!decision.regrouped) {
      const lost = [...this.spec.members.keys()].filter(
        (rank) => !decision.members.includes(this.spec.members[rank]),
      );
      throw new RingwireError('ERR_PEER_LOST', 'A rank failed during regroup(). Go on with shrink().', lost);
    }
    if (decision.members.includes(this.job.member)) return this.follow(decision);
    await this.runner.close();
    return null;
  }

  async joiners(): Promise<Joiner[]> {
    return ((await this.job.control?.ask('applicants')) ?? []).map((applicant) => {
      const joiner = { hostName: applicant.card.hostName, pid: applicant.card.pid, spare: applicant.spare };
      applicants.set(joiner, applicant);
      return joiner;
    });
  }

  /** Returns how long the ranks still have to come to the agreement. */
  private startClock({ timeoutMs = this.spec.settings.timeoutMs, ...others }: CallOptions): () => number {
    for (const name in others) throw new TypeError(`This call has no option ${name}.`);
    checkInteger('timeoutMs', timeoutMs, 1, Number.MAX_SAFE_INTEGER);
    this.dispatcher.checkOpen();
    const deadline = performance.now() + timeoutMs;
    return () => Math.max(Math.min(timeoutMs, LAST_CALL_MS), Math.ceil(deadline - performance.now()));
  }

  private readLineup(list: unknown): Lineup {
    if (!Array.isArray(list))
      throw new TypeError(`lineup must be an array of ranks and joiners, not ${show(list)}.`);
    const newcomers = list.flatMap((entry: Joiner) => applicants.get(entry) ?? []);
    const members = list.map(
      (entry: Joiner) =>
        applicants.get(entry)?.member ??
        this.spec.members[checkInteger('Each of lineup but joiners', entry, 0, this.spec.members.length - 1)],
    );
    if (new Set(members).size < members.length) throw new RangeError('lineup names a process twice.');
    return { members, newcomers: newcomers.map(({ member, card }) => [member, card]) };
  }

  private move(timeoutMs: number, lineup?: Lineup): Motion {
    const { id, members, rank, settings } = this.spec;
    return {
      group: id,
      members,
      rank,
      lineup,
      quorum: settings.quorum,
      timeoutMs,
      silenceMs: settings.hostSilenceMs,
    };
  }

  private async agree(motion: Motion): Promise<Decision> {
    return (await this.job.control?.ask('agree', motion)) ?? this.decideAlone(motion);
  }

  private decideAlone({ members, lineup }: Motion): Decision {
    return { members, newcomers: [], ...lineup, regrouped: lineup !== undefined };
  }

  private follow({ members, newcomers }: Decision): T {
    const { job, spec } = this;
    if (!members.includes(job.member)) throw leftOut(spec.rank);
    if (this.successor) return this.successor;
    for (const [member, card] of newcomers) job.laterCards.set(member, card);
    const formerRanks = new Map(spec.members.map((member, rank) => [member, rank]));
    this.successor = this.open(
      job.specify(successorOf(spec.id), members, spec.settings),
      members.map((member) => formerRanks.get(member)),
    );
    // Only now, since a rank with no open communicator may end unnoticed.
    void this.runner.close();
    return this.successor;
  }
}
