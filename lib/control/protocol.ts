/** What the engine, the main thread and other ranks say to a rank's control thread. */
import type { Card, CardSockets } from '../bootstrap/card.js';
import type { Fault } from '../errors.js';
import type { Channel, GroupSpec } from '../group-spec.js';
import type { Settings, TransportName } from '../settings.js';
import type { ClockReading, CourierOrder, TraceStart } from '../trace/courier.js';
import type { Batch } from '../trace/events.js';
import type { Prearranged, Stamp } from '../transports/link.js';

/** How often the engine reports a task that is not moving. */
export const TICK_MS = 50;
/** How long ranks have to say where they are, once a call is overdue. */
export const SURVEY_MS = 1000;
/** How long a closing rank waits for peers to take what it has sent. */
export const DRAIN_MS = 10_000;

export interface Wait {
  readonly group: string;
  /** Undefined for a message. */
  readonly call: number | undefined;
  readonly description: string;
  /** The ranks that it waits on directly. */
  readonly peers: readonly number[];
  readonly ms: number;
}

export type EngineToControl =
  | {
      is: 'open';
      spec: GroupSpec;
      history: Int32Array;
      prearranged: ReadonlyMap<number, Prearranged> | undefined;
    }
  | { is: 'link'; group: string; peer: number; channel: Channel }
  | { is: 'ended'; group: string; peer: number; reason: string }
  | { is: 'mismatch'; group: string; peer: number; fallback: Fault }
  | { is: 'stalled'; wait: Wait; warn: boolean }
  | { is: 'overdue'; wait: Wait }
  // After either of these, the engine no longer uses the group's sockets.
  | { is: 'fail'; group: string; fault: Fault }
  | { is: 'close'; group: string };

export type ControlToEngine =
  | {
      is: 'linked';
      group: string;
      peer: number;
      channel: Channel;
      transport: TransportName;
      socket: number;
      held: unknown;
    }
  | { is: 'failed'; group: string; fault: Fault };

export interface Enrolment {
  readonly member: number;
  /** How many members founded the job. 0 for a process that joins it later. */
  readonly size: number;
  readonly secret: Uint8Array;
  readonly settings: Settings;
  readonly sockets: CardSockets;
  /** The cards known so far: this rank's and its parent's, or on rank 0 all of them. */
  readonly cards: ReadonlyMap<number, Card>;
}

/** A communicator's successor: its members by rank, and the cards of those that are new to the job. */
export interface Lineup {
  readonly members: readonly number[];
  readonly newcomers: readonly (readonly [member: number, card: Card])[];
}

export interface Decision extends Lineup {
  /** Whether this is the lineup that every rank asked for, and not merely who is left. */
  readonly regrouped: boolean;
}

/** One rank's request for a successor. Without a lineup, it asks for the ranks that are left. */
export interface Motion {
  readonly group: string;
  readonly members: readonly number[];
  readonly rank: number;
  readonly lineup: Lineup | undefined;
  readonly quorum: Settings['quorum'];
  /** How long to wait for a rank that is busy, and for one that does not answer. */
  readonly timeoutMs: number;
  readonly silenceMs: number;
}

export interface Attendance {
  readonly stance: 'shrink' | 'regroup' | 'busy' | 'closed';
  readonly decision: Decision | undefined;
}

export interface Vote {
  readonly promised: number;
  readonly accepted: { readonly ballot: number; readonly proposal: Decision } | undefined;
  readonly decision: Decision | undefined;
}

export interface Applicant {
  readonly member: number;
  readonly card: Card;
  readonly spare: boolean;
}

/** The decision that gave a joiner its place, and the cards of that lineup. */
export interface Admission {
  readonly group: string;
  readonly decision: Decision;
  readonly cards: readonly Card[];
}

/** What the main thread asks of the control thread. */
export interface ControlMethods {
  /** A folder that exists for as long as the thread does. */
  threadPath(): string;
  /** Starts listening, and returns every member's card. */
  enrol(enrolment: Enrolment): Promise<Card[]>;
  /** After a failed start: closes every socket, with no goodbye. */
  abandon(): void;
  /** Resolves once the sockets of a closed group are gone. */
  drained(group: string): Promise<void>;
  agree(motion: Motion): Promise<Decision>;
  applicants(): Applicant[];
  awaitAdmission(): Promise<Admission>;
  /** Writes the join file, if the job has one. */
  publish(members: readonly number[]): Promise<void>;
  openTrace(start: TraceStart): Promise<void>;
  trace(order: CourierOrder): Promise<void>;
  /** Says goodbye, and then sets `done[0]`. `failure` says why this is not a clean exit. */
  leave(failure: string | undefined, done: Int32Array): Promise<void>;
}

/** Where a rank is in one communicator. */
export interface Status {
  readonly state: 'unopened' | 'open' | 'closed' | 'exited';
  readonly fault: Fault | undefined;
  /** Oldest first. */
  readonly calls: readonly Stamp[];
  /** Whether it waits in a collective of this communicator. */
  readonly stalled: boolean;
  /** The latest collective that it was seen to wait in, however long ago, and for which ranks. */
  readonly lastStall?: { readonly call: number; readonly peers: readonly number[] };
  /** The members that it waits on, in any communicator. */
  readonly waitsOn: readonly number[];
}

/** What one rank asks of another. */
export interface PeerMethods {
  roster(): Promise<Card[]>;
  status(group: string): Status;
  /** Of two members, the lower always dials, so that they never open a link twice. */
  dialLink(group: string, channel: Channel): Promise<void>;
  /** `leads` says that the caller has the lower rank. */
  rollCall(group: string, leads: boolean): Promise<Attendance>;
  vote(group: string, ballot: number, proposal: Decision | undefined): Vote;
  /** The caller has joined the job, and waits for a place. */
  apply(card: Card, spare: boolean): void;
  /** Of the member that writes the trace. */
  traceClock(): ClockReading;
  traceBatch(batch: Batch | undefined): void;
}

/** News for every rank. Each passes it on once, over all of its connections. */
export type Notice =
  // `ended` says that the process is known to be over, and not merely out of reach.
  | { is: 'lost'; member: number; reason: string; ended: boolean }
  | { is: 'decided'; group: string; decision: Decision }
  | { is: 'failed'; group: string; fault: Fault };

/** The first message on a connection. With `link` it becomes a link's socket; without, a control connection. */
export interface Hello {
  readonly member: number;
  readonly link?: {
    readonly group: string;
    readonly channel: Channel;
    readonly settings: Record<string, string>;
  };
}

/** How a call across threads or ranks turned out. */
export type Outcome =
  { result: unknown } | { error: { message: string; code: string | undefined; ranks?: readonly number[] } };

export type Envelope =
  | { is: 'ask'; id: number; method: keyof PeerMethods; params: unknown[] }
  | { is: 'answer'; id: number; outcome: Outcome }
  | { is: 'notice'; notice: Notice }
  // A rank with no open communicator owes nobody anything, however it ends.
  | { is: 'state'; engaged: boolean }
  | { is: 'goodbye'; statuses: [group: string, Status][] };
