import { setTimeout as sleep } from 'node:timers/promises';

import { errnoOf, type Fault, isShortage, messageOf, RingwireError, toFault } from '../errors.js';
import { partyOf } from '../group-spec.js';
import { log } from '../log.js';
import { callMismatch, sameCall } from '../signature.js';
import { findCulprits, lastCallOf, type Survey } from './culprits.js';
import { type Groups, type GroupState, peerLost } from './groups.js';
import type { Mesh } from './mesh.js';
import { type Status, SURVEY_MS, TICK_MS, type Wait } from './protocol.js';

const MAX_PROBE_INTERVAL_MS = 1000;

/** Counted in steps, so that time in which this thread did not run is not held against the ranks that it asks. */
async function surveyTime(): Promise<undefined> {
  for (let ms = 0; ms < SURVEY_MS; ms += 2 * TICK_MS) await sleep(2 * TICK_MS);
}

/** Finds out why a call is not moving, by asking other ranks where they are. */
export class Diagnosis {
  /** The peers with a question on its way. A stopped one gets no second. */
  private readonly probing = new Set<number>();

  constructor(
    private readonly mesh: Mesh,
    private readonly groups: Groups,
  ) {}

  /** Fails the group for a link that ended or would not open. The peer may only be passing on another's failure. */
  async blame(group: GroupState, peer: number, cause: unknown): Promise<void> {
    const self = group.spec.rank;
    const context = `The link from ${group.nameOf(self)} to ${group.nameOf(peer)} failed`;
    const local = (error: unknown): Fault => toFault(error, 'ERR_TRANSPORT', context, [self]);
    if (cause instanceof RingwireError || isShortage(cause)) return this.groups.fail(group, local(cause));
    const fault = await this.statusOf(group, peer).then(
      (status) => {
        const known = status.fault ?? this.mismatchWith(group, peer, status);
        if (known) return known;
        if (status.state === 'open') return toFault(cause, 'ERR_TRANSPORT', context, [peer]);
        const how = status.state === 'exited' ? 'exited' : 'closed the communicator';
        return peerLost(
          group,
          peer,
          `it ${how} while ${group.nameOf(self)} still needed it, and ${lastCallOf(status)}`,
        );
      },
      (error: unknown) => {
        if (isShortage(error)) return local(error);
        const unreached = /UNREACH|TIMEDOUT/.test(errnoOf(error) ?? '');
        const hint = unreached
          ? '; if it is running, check firewalls and the settings interfaces and portRange'
          : '';
        return peerLost(group, peer, `it cannot be reached (${messageOf(error)})${hint}`);
      },
    );
    this.groups.fail(group, fault);
  }

  /** A slice shows that two ranks disagree, but the first call on which they did may be an earlier one. */
  async explainMismatch(group: GroupState, peer: number, fallback: Fault): Promise<void> {
    const status = await this.survey(group)(peer);
    this.groups.fail(group, (status && this.mismatchWith(group, peer, status)) ?? fallback);
  }

  /** Ranks in different calls may wait on links that carry nothing, so only asking finds the mismatch. */
  probe(group: GroupState, wait: Wait): void {
    // Often at first, and then once in a while.
    if (wait.call === undefined || (wait.ms > 4 * TICK_MS && wait.ms % MAX_PROBE_INTERVAL_MS > 2 * TICK_MS))
      return;
    for (const peer of wait.peers) {
      const member = group.spec.members[peer];
      if (this.probing.has(member)) continue;
      this.probing.add(member);
      void this.statusOf(group, peer)
        .then((status) => {
          const fault = status.fault ?? this.mismatchWith(group, peer, status);
          if (fault) this.groups.fail(group, fault);
        })
        .catch(() => undefined)
        .finally(() => this.probing.delete(member));
    }
  }

  /** The lowest waiting rank speaks for all. */
  async warn(group: GroupState, wait: Wait): Promise<void> {
    for (let rank = 0; wait.call !== undefined && rank < group.spec.rank; rank++) {
      if ((await this.survey(group)(rank))?.stalled) return;
    }
    const { report } = await findCulprits(group, wait, this.survey(group));
    const seconds = Number((wait.ms / 1000).toFixed(1));
    if (group.usable)
      log(`${group.nameOf(group.spec.rank)} has waited ${seconds} s in ${wait.description}: ${report}.`);
  }

  async timeOut(group: GroupState, wait: Wait): Promise<void> {
    const { ranks, report } = await findCulprits(group, wait, this.survey(group));
    const message =
      `On ${group.nameOf(group.spec.rank)}, ${wait.description} did not finish within ${wait.ms} ms: ${report}. ` +
      'If that is to be expected, raise timeoutMs.';
    this.groups.fail(group, { code: 'ERR_TIMEOUT', message, ranks });
  }

  /** Asks each rank at most once. */
  private survey(group: GroupState): Survey {
    const timeUp = surveyTime();
    const answers = new Map<number, Promise<Status | undefined>>();
    return (rank) => {
      if (!answers.has(rank))
        answers.set(rank, Promise.race([this.statusOf(group, rank).catch(() => undefined), timeUp]));
      return answers.get(rank)!;
    };
  }

  private async statusOf({ spec }: GroupState, rank: number): Promise<Status> {
    if (rank === spec.rank) return this.groups.statusOf(spec.id);
    const member = spec.members[rank];
    try {
      return this.mesh.farewellOf(member, spec.id) ?? (await this.mesh.ask(member, 'status', spec.id));
    } catch (error) {
      const farewell = this.mesh.farewellOf(member, spec.id);
      if (!farewell) throw error;
      return farewell;
    }
  }

  private mismatchWith({ spec, history }: GroupState, peer: number, status: Status): Fault | undefined {
    const own = new Map(history.recent().map((stamp) => [stamp.call, stamp]));
    for (const theirs of status.calls) {
      const ours = own.get(theirs.call);
      if (ours && !sameCall(ours, theirs))
        return callMismatch(partyOf(spec, spec.rank), ours, partyOf(spec, peer), theirs);
    }
    return undefined;
  }
}
