/** What the program's thread and the progress thread say to each other. */
import type { LineEnd } from '../control/line.js';
import type { Call } from '../engine/call.js';
import type { LinkStats } from '../engine/group.js';
import type { Fault } from '../errors.js';
import type { GroupSpec } from '../group-spec.js';
import type { Prearranged } from '../transports/link.js';

export interface ThreadStart {
  readonly owner: number;
  readonly controlLine: LineEnd | undefined;
  readonly programLine: LineEnd;
}

/** Bytes to copy once the call `after` has settled, and before the next collective starts. */
export interface Patch {
  readonly after: number;
  readonly target: number;
  readonly source: number;
  readonly bytes: number;
}

export type CallTerms = Pick<
  Call,
  | 'kind'
  | 'type'
  | 'op'
  | 'count'
  | 'counts'
  | 'sendCounts'
  | 'root'
  | 'tag'
  | 'input'
  | 'output'
  | 'timeoutMs'
  | 'packed'
>;

export interface Failure extends Fault {
  readonly recentCalls: readonly string[];
}

/** Each is answered at once, whatever is pending. */
export interface Questions {
  open(group: string, spec: GroupSpec, prearranged: ReadonlyMap<number, Prearranged> | undefined): void;
  fail(group: string, fault: Fault): void;
  failure(group: string): Failure | undefined;
  stats(group: string): LinkStats[];
  close(group: string): { stats: LinkStats[]; failure: Failure };
}

export interface Submission {
  readonly is: 'call';
  readonly group: string;
  readonly id: number;
  readonly terms: CallTerms;
  readonly patches: readonly Patch[];
}

export interface Settlement extends Pick<Call, 'received' | 'counts'> {
  readonly is: 'settled';
  readonly id: number;
  readonly failure: Failure | undefined;
}

export type ToThread = Submission | { is: 'question'; id: number; name: keyof Questions; params: unknown[] };
export type FromThread = Settlement | { is: 'answer'; id: number; answer: unknown };
