import { WINDOW } from '../algorithms/plan.js';
import type { Instruction } from './program.js';

export type Stages = readonly (readonly Instruction[])[];

/** Walks the slices of stages, none of them empty, in the order that algorithms/plan.ts describes. */
export class SliceOrder {
  /** The step of the present slice, or undefined after the last. */
  step: Instruction | undefined = undefined;
  /** In bytes of a step: where the round begins, and where the present slice does. */
  roundStart = 0;
  position = 0;

  private stages: Stages = [];
  private sliceBytes = 0;
  private stage = 0;
  private index = 0;
  private moreRounds = false;

  start(stages: Stages, sliceBytes: number): void {
    this.stages = stages;
    this.sliceBytes = sliceBytes;
    this.stage = this.index = 0;
    this.roundStart = this.position = 0;
    this.moreRounds = false;
    this.step = stages.length > 0 ? stages[0][0] : undefined;
  }

  next(): void {
    this.position += this.sliceBytes;
    if (this.position < this.step!.bytes) {
      if (this.position < this.roundStart + WINDOW * this.sliceBytes) return;
      this.moreRounds = true;
    }
    do this.nextStep();
    while (this.roundStart > 0 && this.step!.bytes <= this.roundStart);
    this.position = this.roundStart;
  }

  /** In this round, the next round, or the next stage. */
  private nextStep(): void {
    const { stages } = this;
    if (++this.index === stages[this.stage].length) {
      this.index = 0;
      this.roundStart = this.moreRounds ? this.roundStart + WINDOW * this.sliceBytes : 0;
      if (!this.moreRounds) this.stage++;
      this.moreRounds = false;
    }
    this.step = this.stage < stages.length ? stages[this.stage][this.index] : undefined;
  }
}
