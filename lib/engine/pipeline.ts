import { Area } from '../algorithms/plan.js';
import { native } from '../native/core.js';
import { Size } from '../transports/link.js';
import type { Call } from './call.js';
import type { Group } from './group.js';
import { Absent, type Program } from './program.js';
import type { Route } from './route.js';
import { Slice, SliceMover } from './slice-mover.js';
import { SliceOrder } from './slice-order.js';
import { Turn } from './task.js';

/** Working memory above this is dropped after the call. */
const KEPT_WORKSPACE_BYTES = 16 * 2 ** 20;
const NO_WORKSPACE = new Uint8Array(0);

export const enum Progress {
  Stuck,
  Moved,
  Done,
}

/** Runs one program at a time, slice by slice. */
export class Pipeline {
  private readonly mover: SliceMover;
  private readonly order = new SliceOrder();
  private program!: Program;
  private readonly areas = new Float64Array(Absent.Area + 1);
  private slice: Slice | undefined = undefined;
  private workspace = NO_WORKSPACE;
  private workspaceAddress = 0;

  constructor(private readonly group: Group) {
    this.mover = new SliceMover(group);
  }

  start(program: Program, call: Call): void {
    this.program = program;
    this.areas[Area.Input] = call.input;
    this.areas[Area.Output] = call.output;
    this.order.start(program.stages, program.sliceBytes);
    if (program.lanesBytes + program.scratchBytes > 0) this.prepareWorkspace(program);
    if (program.landings !== undefined) this.offerLandings(program);
  }

  /** The slices of a short program, which a call that is made again can keep. */
  cutAll(program: Program, call: Call): Slice[] {
    this.start(program, call);
    const slices = [];
    for (const { order } = this; order.step !== undefined; order.next())
      slices.push(new Slice(order.step).cut(this.areas, order.position, program.sliceBytes));
    return slices;
  }

  /** In place of `start`, for a call that has its slices. Returns whether it is done; if not, `advance` goes on. */
  sprint(program: Program, call: Call, slices: readonly Slice[]): boolean {
    const { mover } = this;
    let moved = 0;
    while (moved < slices.length && mover.move(slices[moved], program)) moved++;
    if (moved === slices.length && mover.unflushed.length === 0) return true;
    this.start(program, call);
    while (moved-- > 0) this.order.next();
    return false;
  }

  advance(): Progress {
    const { program, mover, order, areas } = this;
    if (program.unlinked.length > 0 && !this.isLinked(program)) return Progress.Stuck;
    const { sliceBytes } = program;
    let slices = 0;
    while (order.step !== undefined) {
      const slice = (this.slice ??= new Slice(order.step));
      slice.step = order.step;
      areas[Area.Lane] = this.workspaceAddress - order.roundStart * program.laneScale;
      if (!mover.move(slice.cut(areas, order.position, sliceBytes), program)) {
        if (mover.unflushed.length > 0) mover.flush();
        return slices > 0 ? Progress.Moved : Progress.Stuck;
      }
      order.next();
      const last = (slice.size & Size.Last) !== 0;
      if (++slices === Turn.Slices || (!last && slices * sliceBytes >= Turn.Bytes)) return Progress.Moved;
    }
    mover.blockedOn = undefined;
    if (mover.unflushed.length > 0 && !mover.flush()) return slices > 0 ? Progress.Moved : Progress.Stuck;
    if (program.scratchBytes > KEPT_WORKSPACE_BYTES) this.dropWorkspace();
    return Progress.Done;
  }

  /** The routes that it last could not move on. */
  waitsOn(): Route[] {
    const { blockedOn, unflushed } = this.mover;
    return blockedOn ? [blockedOn, ...unflushed] : unflushed;
  }

  dropWorkspace(): void {
    this.workspace = NO_WORKSPACE;
  }

  private isLinked(program: Program): boolean {
    program.unlinked = program.unlinked.filter((route) => !this.group.connect(route));
    this.mover.blockedOn = program.unlinked[0];
    if (program.landings !== undefined) this.offerLandings(program);
    return program.unlinked.length === 0;
  }

  private offerLandings({ landings, unlinked }: Program): void {
    const { heapBounds } = this.group.spec;
    const output = this.areas[Area.Output];
    if (unlinked.length > 0 || output < heapBounds[0] || output >= heapBounds[1]) return;
    for (const cursor of landings!) cursor.offer(output);
  }

  private prepareWorkspace({ lanesBytes, scratchBytes }: Program): void {
    if (this.workspace.length < lanesBytes + scratchBytes) {
      this.workspace = new Uint8Array(lanesBytes + scratchBytes);
      this.workspaceAddress = native.addressOf(this.workspace);
    }
    this.areas[Area.Scratch] = this.workspaceAddress + lanesBytes;
  }
}
