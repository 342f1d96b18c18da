import type { Call } from './call.js';
import type { Group } from './group.js';
import type { Route } from './route.js';

/** How much a task moves before it lets the others, and the clock, have a turn. */
export const enum Turn {
  Slices = 64,
  Bytes = 0x200000,
}

/** A line of calls that moves by itself: a communicator's collectives, or its messages with one peer. */
export abstract class Task {
  /** Whether it is in the engine's list. */
  listed = false;
  /** Whether it has moved since the engine's last tick, and if not, since when. */
  moved = true;
  stalledSince = 0;
  warned = false;

  constructor(readonly group: Group) {}

  /** Moves as far as it can without waiting, and returns whether it did. A throw fails the communicator. */
  abstract advance(): boolean;
  abstract isIdle(): boolean;
  abstract pendingCalls(): Call[];
  /** Forgets the pending calls. */
  abstract clear(): void;
  /** The routes that it last could not move on. */
  abstract waitsOn(): Route[];
  /** What it waits in, or the first of `calls`, in words. */
  abstract describe(calls?: Iterable<Call>): string;
  /** The number of the collective that it waits in, if it is one. */
  abstract readonly callNumber: number | undefined;
}
