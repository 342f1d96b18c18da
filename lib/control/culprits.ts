import { listRanks } from '../errors.js';
import { describeCall } from '../signature.js';
import type { GroupState } from './groups.js';
import type { Status, Wait } from './protocol.js';

const MAX_RANKS_DESCRIBED = 8;

/** Asks a rank where it is. Undefined stands for no answer in time. */
export type Survey = (rank: number) => Promise<Status | undefined>;

export function lastCallOf({ calls }: Status): string {
  const last = calls.at(-1);
  return last && last.call !== 0
    ? `its last collective was ${describeCall(last)}`
    : 'it has made no collective';
}

function hasArrived(status: Status | undefined, call: number): boolean {
  const last = status?.calls.at(-1);
  return last !== undefined && ((last.call - call) | 0) >= 0;
}

/** The ranks that hold a call up, and not those that only wait behind them. */
export async function findCulprits(
  group: GroupState,
  { call, peers }: Wait,
  ask: Survey,
): Promise<{ ranks: number[]; report: string }> {
  const statuses =
    call === undefined ? [] : await Promise.all(group.spec.members.map((_, rank) => ask(rank)));
  const absent = [...statuses.keys()].filter((rank) => !hasArrived(statuses[rank], call!));

  const awaitedBy = ({ waitsOn, lastStall }: Status): number[] => [
    ...waitsOn.flatMap((member) => group.rankOf(member) ?? []),
    // A rank that gets no processor time stops reporting its wait, which lasts while the peer has yet to come.
    ...(lastStall?.peers.filter((peer) => statuses[peer] && !hasArrived(statuses[peer], lastStall.call)) ??
      []),
  ];
  const endsOfChains = async (suspect: number): Promise<number[]> => {
    const chain = new Set([suspect]);
    const ends = [];
    for (const rank of chain) {
      if (rank === group.spec.rank) continue;
      const status = await ask(rank);
      const awaited = status ? awaitedBy(status) : [];
      if (awaited.length === 0) ends.push(rank);
      for (const next of awaited) chain.add(next);
    }
    return ends.length > 0 ? ends : [suspect];
  };
  const ends = await Promise.all((absent.length > 0 ? absent : peers).map(endsOfChains));
  const suspects = [...new Set(ends.flat())].sort((a, b) => a - b);

  // A rank that does not answer may only be slow. It is not blamed beside one that is known to be late.
  const isLate = (status: Status | undefined): boolean =>
    status !== undefined &&
    !hasArrived(status, call!) &&
    awaitedBy(status).length === 0 &&
    (status.lastStall?.peers ?? []).every((peer) => statuses[peer]);
  const unheard = suspects.some((rank) => isLate(statuses[rank]))
    ? suspects.filter((rank) => !statuses[rank])
    : [];
  const ranks = unheard.length > 0 ? suspects.filter((rank) => statuses[rank]) : suspects;

  const describe = async (rank: number): Promise<string> => {
    const status = await ask(rank);
    if (!status) return `${group.nameOf(rank)} does not answer, so its process is stopped or cut off`;
    if (call === undefined)
      return `${group.nameOf(rank)} has not made the matching call (${lastCallOf(status)})`;
    if (hasArrived(status, call))
      return `${group.nameOf(rank)} is in the call but slow, or its event loop is blocked`;
    return `${group.nameOf(rank)} has not arrived (${lastCallOf(status)})`;
  };
  const lines = await Promise.all(ranks.slice(0, MAX_RANKS_DESCRIBED).map(describe));
  if (ranks.length > lines.length) lines.push(`${listRanks(ranks.slice(lines.length))} too`);
  if (unheard.length > 0) lines.push(`no answer came in time from ${listRanks(unheard)}`);
  return { ranks, report: lines.join('; ') || 'no rank is missing' };
}
