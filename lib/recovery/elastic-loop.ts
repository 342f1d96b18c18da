import { setImmediate as turn, setTimeout as sleep } from 'node:timers/promises';

import { messageOf } from '../errors.js';
import { type Communicator, RingwireError } from '../index.js';
import { CheckpointError } from './checkpoint.js';
import { Ledger } from './ledger.js';
import {
  type Change,
  type ElasticOptions,
  type ElasticResult,
  type Loop,
  STRATEGIES,
  type Strategy,
} from './options.js';
import { type Plan, plan, type Seat } from './planner.js';

const WAIT_MS = 10;
/** A signal's handler needs the event loop to turn, which blocking steps never let it. */
const TURN_MS = 10;
/** Failures in a row, past the retries, after which the ranks no longer try to stop together. */
const LAST_ATTEMPTS = 3;

/** What ranks tell each other at a commit. */
const enum Flag {
  Finish,
  Change,
  Count,
}

/** What ranks tell each other when they regather. */
interface Standing {
  readonly step: number;
  readonly founder: boolean;
  readonly wish: 'stay' | 'leave' | 'relieved';
  /** These are taken from the lowest rank that has the latest commit. */
  readonly shared: Shared;
}

interface Shared {
  finished: boolean;
  /** Failures since the last commit in which no process was lost. */
  attempts: number;
  maxSize: number;
  by: Change['by'];
}

/** The program is at fault, so trying again would fail again. */
function isMistake({ code }: RingwireError): boolean {
  return code === 'ERR_MISMATCH' || code === 'ERR_CONFIG';
}

/** One rank's way through steps, commits and recoveries. */
export class ElasticLoop<State extends object> implements Loop<State> {
  readonly state: State;
  step = 0;
  private readonly ledger: Ledger;
  private readonly strategies: readonly Strategy[];
  private readonly retries: number;
  private readonly founder: boolean;
  private readonly flags = new Uint8Array(Flag.Count);
  private shared: Shared;
  private seats: readonly Seat[] = [];
  private wish: Standing['wish'] = 'stay';
  private asked = { commit: false, finish: false };
  /** The last failure, until the loop resumes, and whether it is still to be dealt with. */
  private error: RingwireError | undefined;
  private failed = false;

  constructor(
    public comm: Communicator,
    private readonly options: ElasticOptions<State>,
  ) {
    this.state = options.state;
    this.ledger = new Ledger(this.state, options.checkpoint);
    this.strategies = options.strategies ?? STRATEGIES;
    this.retries = this.strategies.includes('retry') ? (options.retries ?? 3) : 0;
    this.founder = comm.formerRanks?.length !== 0;
    this.shared = { finished: false, attempts: 0, maxSize: options.maxSize ?? comm.size, by: ['start'] };
    this.seatEveryone();
  }

  readonly commit = (): void => void (this.asked.commit = true);
  readonly finish = (): void => void (this.asked.finish = true);
  readonly leave = (): void => void (this.wish === 'stay' && (this.wish = 'leave'));

  async run(): Promise<ElasticResult<State>> {
    for (;;) {
      let outcome;
      try {
        outcome = await this.regather();
        if (!outcome) await this.work();
      } catch (error) {
        if (!(error instanceof RingwireError) || error.code === 'ERR_CLOSED') throw error;
        await this.survive(error);
      }
      const { comm, state, step } = this;
      if (outcome === 'finished') return { outcome, comm, state, step };
      if (outcome instanceof Error) throw outcome;
      if (outcome) return comm.close().then(() => ({ outcome: 'left', state, step }));
    }
  }

  /** Steps and commits, until the loop is finished or some rank wants a change. */
  private async work(): Promise<void> {
    const { options, ledger, flags, shared, comm } = this;
    const { steps = Infinity, commitEvery = 1, checkpointEvery = Infinity } = options;
    const mayGrow = this.strategies.includes('elastic-training') && comm.size < shared.maxSize;
    await this.announceChange();
    this.asked = { commit: false, finish: false };
    for (let turnedAt = performance.now(); ;) {
      await options.step(this);
      const before = ledger.step;
      if (++this.step - before < commitEvery && this.step < steps && !this.asked.commit) continue;
      if (performance.now() - turnedAt > TURN_MS) turnedAt = await turn(performance.now());
      await options.beforeCommit?.(this);
      ledger.stage(this.step);
      flags[Flag.Finish] = Number(this.asked.finish);
      flags[Flag.Change] = Number(
        this.wish !== 'stay' || (mayGrow && comm.rank === 0 && comm.waitingJoiners > 0),
      );
      await comm.allreduce(flags, { op: 'max' });
      ledger.commit();
      this.asked.commit = false;
      shared.attempts = 0;
      shared.finished = flags[Flag.Finish] > 0;
      if (comm.rank === 0 && Math.floor(this.step / checkpointEvery) > Math.floor(before / checkpointEvery))
        await this.ledger.save();
      if (shared.finished || this.step >= steps || flags[Flag.Change] > 0) return;
    }
  }

  private async announceChange(): Promise<void> {
    await this.options.onRestore?.(this, { by: this.shared.by, error: this.error });
    [this.shared.by, this.error] = [[], undefined];
  }

  /** Brings all ranks to one commit and one lineup. Returns how the loop ends here, if it does. */
  private async regather(): Promise<'finished' | 'left' | Error | undefined> {
    const { joinFile, replacementWaitMs } = this.comm.settings;
    const patience = performance.now() + (joinFile === undefined ? 0 : replacementWaitMs);
    for (;;) {
      const standings = await this.align();
      if (standings instanceof Error) return standings;
      if (this.shared.finished || this.step >= (this.options.steps ?? Infinity)) return this.conclude();
      const own = this.comm.rank === 0 ? await this.plan(standings, performance.now() < patience) : undefined;
      const { action, by, relieved } = await this.comm.broadcastObject<Plan>(
        own && { ...own, lineup: undefined },
      );
      if (action === 'stop') return this.stop();
      if (action === 'wait') {
        await sleep(WAIT_MS);
        continue;
      }
      this.shared.by = [...new Set([...this.shared.by, ...by])];
      this.failed = false;
      if (action === 'regroup') {
        const next = await this.comm.regroup(own?.lineup);
        if (!next) return 'left';
        if (relieved?.includes(this.comm.rank)) this.wish = 'relieved';
        this.comm = next;
      }
      this.seatEveryone();
      if (action === 'resume') return undefined;
    }
  }

  private async align(): Promise<Standing[] | Error> {
    const { comm, ledger, founder, wish, shared } = this;
    const standings = await comm.allgatherObject<Standing>({ step: ledger.step, founder, wish, shared });
    if (standings.every(({ step }) => step < 0)) {
      const first = standings.findIndex((standing) => standing.founder);
      if (first < 0)
        return new RingwireError(
          'ERR_PEER_LOST',
          'Every rank that had the state is lost. Restart from a checkpoint.',
        );
      // The rank that reads the checkpoint is not at fault if that is damaged, so all ranks stop.
      const refusal = comm.rank === first ? await ledger.begin().catch((error: Error) => error) : undefined;
      const cause = refusal instanceof CheckpointError ? messageOf(refusal.cause) : undefined;
      if (refusal && !cause) throw refusal;
      const problem = await comm.broadcastObject<string | undefined>(cause, { root: first });
      if (problem === undefined) return this.align();
      await comm.regroup([]);
      return new CheckpointError('read', this.options.checkpoint!, problem);
    }
    this.shared =
      standings[
        await ledger.align(
          comm,
          standings.map(({ step }) => step),
        )
      ].shared;
    ledger.rollBack();
    this.step = ledger.step;
    return standings;
  }

  private async plan(standings: readonly Standing[], patient: boolean): Promise<Plan> {
    const wishing = (wish: Standing['wish']): number[] =>
      [...standings.keys()].filter((rank) => standings[rank].wish === wish);
    if (this.failed && isMistake(this.error!)) return { action: 'stop', by: [] };
    return plan({
      strategies: this.strategies,
      seats: this.seats,
      joiners: this.comm.waitingJoiners > 0 ? await this.comm.joiners() : [],
      leaving: wishing('leave'),
      relieved: wishing('relieved'),
      minSize: this.options.minSize ?? 1,
      maxSize: this.shared.maxSize,
      patient,
      failed: this.failed,
      retryable: this.shared.attempts <= this.retries,
    });
  }

  private async survive(error: RingwireError): Promise<void> {
    const { comm, shared, retries } = this;
    const lost = error.code === 'ERR_PEER_LOST';
    // A rank that is still to blame when the retries are used up makes way, so that the next strategies apply.
    const replaceable = this.strategies.some((strategy) => /^(recover|elastic)/.test(strategy));
    const blamed = !lost && !isMistake(error) && error.ranks.length === 1 && error.ranks[0] === comm.rank;
    if (blamed && replaceable && shared.attempts === retries && comm.size > (comm.rank === 0 ? 2 : 1))
      throw error;
    // The error may have come from another communicator, such as a part of this one.
    comm.abort(error);
    [this.error, this.failed] = [error, true];
    try {
      this.comm = await comm.shrink();
    } catch (refusal) {
      if (!(refusal instanceof RingwireError) || refusal.ranks.includes(comm.rank)) throw refusal;
      throw await this.dumpAlone(refusal);
    }
    const ranks = new Map(this.comm.formerRanks!.map((former, rank) => [former, rank]));
    this.seats = this.seats.map(({ hostName, rank }) => ({
      hostName,
      rank: rank === undefined ? rank : ranks.get(rank),
    }));
    if (this.comm.formerRanks!.includes(undefined)) this.seatEveryone();
    if (!lost || this.comm.size === comm.size) shared.attempts++;
    if (shared.attempts > retries + LAST_ATTEMPTS) throw await this.dumpAlone(error);
  }

  /** Ends by agreement: after a mere collective, some ranks might finish while the others roll back. */
  private async conclude(): Promise<'finished'> {
    const { comm } = this;
    // A job may resume from the checkpoint of its last step.
    if (this.shared.by.length > 0) await this.announceChange();
    if (comm.rank === 0 && this.options.checkpointEvery !== undefined) await this.ledger.save();
    this.comm = (await comm.regroup(Array.from({ length: comm.size }, (_, rank) => rank)))!;
    return 'finished';
  }

  /** No strategy lets the job go on. */
  private async stop(): Promise<'left' | Error> {
    if (this.comm.rank === 0 && this.mayDump()) await this.ledger.save();
    await this.comm.regroup([]);
    if (this.wish !== 'stay' && !this.error) return 'left';
    const message = 'A rank was told to leave, and no strategy lets the job go on without it.';
    return this.explainStop(this.error ?? new RingwireError('ERR_ABORTED', message));
  }

  private async dumpAlone(error: RingwireError): Promise<Error> {
    if (this.mayDump()) await this.ledger.save();
    return this.explainStop(error);
  }

  private explainStop(error: RingwireError): Error {
    const saved = this.mayDump() ? ` The job can resume from ${this.options.checkpoint}.` : '';
    const message = `The loop stopped after step ${Math.max(0, this.ledger.step)}.${saved} ${error.message}`;
    const stopped = new RingwireError(error.code, message, error.ranks, { cause: this.error });
    return Object.assign(stopped, { recentCalls: error.recentCalls });
  }

  private mayDump(): boolean {
    return this.strategies.includes('dump') && this.options.checkpoint !== undefined && this.ledger.step >= 0;
  }

  private seatEveryone(): void {
    this.seats = Array.from({ length: this.comm.size }, (_, rank) => ({
      hostName: this.comm.hostOf(rank),
      rank,
    }));
  }
}
