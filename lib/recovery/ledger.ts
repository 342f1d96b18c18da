import type { Communicator } from '../index.js';
import { type Commit, readCommit, readStep, writeCommit } from './checkpoint.js';
import { blankSnapshot, piecesOf, restore, type Snapshot, takeSnapshot } from './snapshot.js';

/**
 * One rank's commits. A rank stages its state, and commits once it knows that every rank has staged. So if a
 * failure splits the ranks over one commit, those behind have it staged, and all go on from it.
 */
export class Ledger {
  private committed: Commit | undefined;
  private staged: Commit | undefined;
  private spent: Snapshot | undefined;

  constructor(
    private readonly state: object,
    private readonly checkpoint: string | undefined,
  ) {}

  /** -1 while this rank has no state. */
  get step(): number {
    return this.committed?.step ?? -1;
  }

  /** Starts from the checkpoint if there is one, and otherwise from the state as it is. */
  async begin(): Promise<void> {
    const saved = this.checkpoint === undefined ? undefined : await readCommit(this.checkpoint);
    this.committed = saved ?? { snapshot: takeSnapshot(this.state), step: 0 };
  }

  /** Never replaces a later checkpoint, which ranks that went on without this one may have written. */
  async save(): Promise<void> {
    const path = this.checkpoint!;
    if (((await readStep(path)) ?? -1) < this.step) await writeCommit(path, this.committed!);
  }

  stage(step: number): void {
    this.staged = { snapshot: takeSnapshot(this.state, this.spent), step };
    this.spent = this.staged.snapshot;
  }

  commit(): void {
    this.spent = this.committed?.snapshot;
    this.committed = this.staged;
    this.staged = undefined;
  }

  /** Brings every rank to the latest of their `steps`, and returns the lowest rank that had reached it. */
  async align(comm: Communicator, steps: readonly number[]): Promise<number> {
    const latest = steps.reduce((a, b) => Math.max(a, b));
    const root = steps.indexOf(latest);
    if (this.staged?.step === latest) this.commit();
    this.staged = undefined;
    if (!steps.includes(-1)) return root;
    const own = comm.rank === root ? this.committed!.snapshot : undefined;
    const outline = await comm.broadcastObject(own?.outline, { root });
    const snapshot = own ?? blankSnapshot(Buffer.from(outline));
    for (const piece of piecesOf(snapshot.arrays)) await comm.broadcast(piece, { root });
    this.committed ??= { snapshot, step: latest };
    return root;
  }

  rollBack(): void {
    restore(this.state, this.committed!.snapshot);
  }
}
