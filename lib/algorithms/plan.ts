/**
 * A plan is one rank's part in a collective: stages, each a list of fused steps.
 *
 * The engine runs the stages in turn. It cuts every step of a stage into slices and works in rounds:
 * round r moves slices r * WINDOW to (r + 1) * WINDOW - 1 of each step that has them, step after step.
 * So within a stage, slice k of a step may depend only on slice k of earlier steps. An empty step still
 * moves one empty slice, which carries the call's signature.
 *
 * A link delivers slices in order and holds LINK_CAPACITY of them each way. A slice that is received and
 * sent on by one step needs room on the outgoing link before it leaves the incoming one.
 */
export const WINDOW = 4;
export const LINK_CAPACITY = 16;

export const NOBODY = -1;

export const enum Area {
  Input,
  Output,
  /** `Plan.scratchCount` elements that last for the call. For algorithms meant for small messages. */
  Scratch,
  /**
   * Room for one round of slices, so its size does not depend on the message. It holds partial results
   * between the steps of one stage, as float32 when the call's type is a 16-bit float. The offset of a
   * place here is the lane's number, below `Plan.lanes`.
   */
  Lane,
}

export interface Place {
  readonly area: Area;
  /** In elements. */
  readonly offset: number;
}

/** Takes a value from `from` or `source`, folds `operand` into it, and gives it to `target` and `to`. */
export interface Step {
  /** The rank to receive from, or NOBODY when the value is read at `source`. */
  readonly from: number;
  readonly source: Place | undefined;
  /** Every op is commutative to the bit, so which side is the operand does not matter. */
  readonly operand: Place | undefined;
  readonly target: Place | undefined;
  /** The rank to send to, or NOBODY. */
  readonly to: number;
  readonly count: number;
  /** How many ranks' data the result holds, if this step finishes a reduction; otherwise 0. `avg` divides by it. */
  readonly completes: number;
  /**
   * What is sent stays unchanged at `target` (or, with no target and no operand, at `source`) until the
   * receiver has used it, so a link may let the receiver read it there.
   */
  readonly lends: boolean;
  /** The plan never reads `target` back: it is written only when the result is lent from it. */
  readonly parks: boolean;
}

export interface Plan {
  readonly stages: readonly (readonly Step[])[];
  readonly scratchCount: number;
  readonly lanes: number;
}

/** Where a communicator's ranks are. */
export interface Topology {
  readonly size: number;
  /** The ranks of each host, ascending. */
  readonly hosts: readonly (readonly number[])[];
  /** Each rank's index in `hosts`. */
  readonly hostOf: readonly number[];
  /** All ranks, host after host. */
  readonly ring: readonly number[];
  /** Each rank's index in `ring`. */
  readonly ringPosition: readonly number[];
}

export const COLLECTIVES = [
  'barrier',
  'allreduce',
  'broadcast',
  'reduce',
  'scan',
  'exclusiveScan',
  'allgather',
  'reduceScatter',
  'alltoall',
  'gather',
  'scatter',
] as const;
export type Collective = (typeof COLLECTIVES)[number];

/**
 * One rank's view of a call.
 *
 * | Collective | Input | Output |
 * | --- | --- | --- |
 * | allreduce, scan | `count` | `count` |
 * | exclusiveScan | `count` | `count`; the caller fills rank 0's |
 * | broadcast | `count`, at the root | `count` |
 * | reduce | `count`, never written off the root | `count`, at the root |
 * | allgather, gather | this rank's chunk | all chunks (gather: at the root) |
 * | reduceScatter, scatter | all chunks (scatter: at the root) | this rank's chunk |
 * | alltoall | a chunk for each rank | a chunk from each rank |
 */
export interface Problem {
  readonly rank: number;
  readonly topology: Topology;
  /** Elements in the array or, where the table speaks of chunks, in each chunk. */
  readonly count: number;
  /** Each rank's chunk length, in place of `count`. For alltoall, what this rank receives from each. */
  readonly counts?: readonly number[];
  /** For alltoall with `counts`: what this rank sends to each. */
  readonly sendCounts?: readonly number[];
  readonly root: number;
  /**
   * Input and output are the same memory. Ranks may differ in this, so it must not change what is sent.
   * Of the collectives with chunks, only alltoall without `counts` is ever in place.
   */
  readonly inPlace: boolean;
}

export type Algorithm = (problem: Problem) => Plan;
