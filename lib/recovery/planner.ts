/** What the ranks should do next, after a failure or a request to change. A pure function, run on rank 0. */
import type { Joiner } from '../index.js';
import type { Change, Strategy } from './options.js';

/** A place in the job, and the rank that has it. */
export interface Seat {
  readonly hostName: string;
  readonly rank: number | undefined;
}

export interface Situation {
  readonly strategies: readonly Strategy[];
  readonly seats: readonly Seat[];
  readonly joiners: readonly Joiner[];
  /** The ranks that were told to leave, and those of them whose replacements have the state. */
  readonly leaving: readonly number[];
  readonly relieved: readonly number[];
  readonly minSize: number;
  readonly maxSize: number;
  /** Whether it is still worth waiting for a process to join. */
  readonly patient: boolean;
  /** Whether a failure is to be dealt with, and whether it may be retried. */
  readonly failed: boolean;
  readonly retryable: boolean;
}

export interface Plan {
  readonly action: 'resume' | 'wait' | 'regroup' | 'stop';
  readonly by: Change['by'];
  /** For `regroup`: the ranks that stay on only to pass their state to the joiners. */
  readonly relieved?: readonly number[];
  readonly lineup?: readonly (number | Joiner)[];
}

export function plan(situation: Situation): Plan {
  const { strategies, seats, leaving, relieved, minSize, maxSize, patient } = situation;
  const may = (strategy: Strategy): boolean => strategies.includes(strategy);
  const free = [...situation.joiners];
  const take = (suits: (joiner: Joiner) => boolean = () => true): Joiner | undefined => {
    const index = free.findIndex(suits);
    return index < 0 ? undefined : free.splice(index, 1)[0];
  };
  const by = new Set<Change['by'][number]>();
  const kept = seats.filter(({ rank }) => rank === undefined || !relieved.includes(rank));
  const places: (number | Joiner | undefined)[] = kept.map(({ rank }) => rank);
  const fillVacancies = (strategy: Strategy, find: (seat: Seat) => Joiner | undefined): void =>
    kept.forEach((seat, index) => {
      if (places[index] === undefined && may(strategy) && (places[index] = find(seat))) by.add(strategy);
    });
  const isVacant = (): boolean => places.includes(undefined);

  if (situation.failed && !isVacant()) {
    if (!situation.retryable) return { action: 'stop', by: [] };
    by.add('retry');
  }
  fillVacancies('recover-in-place', (seat) =>
    take(({ spare, hostName }) => !spare && hostName === seat.hostName),
  );
  if (isVacant() && may('recover-in-place') && patient) return { action: 'wait', by: [] };
  fillVacancies('recover', () => take());
  const mayShrinkTo = (size: number): boolean => may('elastic-training') && size >= minSize;
  if (isVacant()) {
    if (!mayShrinkTo(places.filter((place) => place !== undefined).length))
      return { action: patient && may('recover') ? 'wait' : 'stop', by: [] };
    by.add('elastic-training');
  }

  const lineup = places.filter((place) => place !== undefined);
  const handingOver = [];
  for (const rank of leaving.filter((rank) => lineup.includes(rank))) {
    const heir = take();
    if (heir) handingOver.push(rank);
    else if (!mayShrinkTo(lineup.length - 1)) return { action: 'stop', by: [] };
    lineup.splice(lineup.indexOf(rank), 1, ...(heir ? [heir] : []));
    by.add(heir ? 'hotSwitch' : 'elastic-training');
  }
  while (may('elastic-training') && lineup.length < maxSize && free.length > 0) {
    lineup.push(take()!);
    by.add('grow');
  }
  // If only joiners would be left, a rank that leaves must first pass the state on.
  if (lineup.every((place) => typeof place !== 'number') && handingOver.length === 0) {
    const holder = [...relieved, ...leaving].at(0);
    if (holder !== undefined) handingOver.push(holder);
  }
  const ranks = seats.flatMap(({ rank }) => rank ?? []);
  if (lineup.length === ranks.length && lineup.every((place, index) => place === ranks[index]))
    return { action: 'resume', by: [...by] };
  return { action: 'regroup', by: [...by], lineup: [...lineup, ...handingOver], relieved: handingOver };
}
