import { Area, WINDOW } from '../algorithms/plan.js';
import type { Fault } from '../errors.js';
import { partyOf } from '../group-spec.js';
import { native } from '../native/core.js';
import { callMismatch, describeCall, mismatch, readStamp, sameCall } from '../signature.js';
import { Header, Size } from '../transports/link.js';
import type { Group } from './group.js';
import { Absent, type Instruction, type Program } from './program.js';
import type { Route } from './route.js';
import { Turn } from './task.js';

const { args, copy, reduce, stream } = native;

/** Working memory above this is dropped after the call. */
const KEPT_WORKSPACE_BYTES = 16 * 2 ** 20;
const NO_WORKSPACE = new Uint8Array(0);

export const enum Progress {
  Stuck,
  Moved,
  Done,
}

/** Runs one program at a time, slice by slice, in the order that algorithms/plan.ts describes. */
export class Pipeline {
  /** The route that the next slice waits for. */
  blockedOn: Route | undefined = undefined;
  readonly unflushed: Route[] = [];

  private program!: Program;
  private readonly areas = new Float64Array(4);
  private workspace = NO_WORKSPACE;
  private workspaceAddress = 0;
  private stage = 0;
  private step = 0;
  /** In bytes of a step: where the round begins, and where the next slice does. */
  private roundStart = 0;
  private position = 0;
  private moreRounds = false;

  constructor(private readonly group: Group) {}

  start(program: Program, input: number, output: number): void {
    this.program = program;
    this.areas[Area.Input] = input;
    this.areas[Area.Output] = output;
    this.stage = 0;
    this.step = 0;
    this.roundStart = 0;
    this.position = 0;
    if (program.lanesBytes + program.scratchBytes > 0) this.prepareWorkspace(program);
    if (program.landings !== undefined) this.offerLandings(program);
  }

  advance(): Progress {
    const { program } = this;
    if (program.unlinked.length > 0 && !this.isLinked(program)) return Progress.Stuck;
    const { stages, sliceBytes } = program;
    let slices = 0;
    while (this.stage < stages.length) {
      const steps = stages[this.stage];
      const step = steps[this.step];
      const left = step.bytes - this.position;
      const last = left <= sliceBytes;
      if (!this.moveSlice(step, last ? left | Size.Last : sliceBytes)) {
        if (this.unflushed.length > 0) this.flush();
        return slices > 0 ? Progress.Moved : Progress.Stuck;
      }
      this.position += sliceBytes;
      if (last || this.position === this.roundStart + WINDOW * sliceBytes) this.nextStep(steps, last);
      if (++slices === Turn.Slices || (!last && slices * sliceBytes >= Turn.Bytes)) return Progress.Moved;
    }
    this.blockedOn = undefined;
    if (this.unflushed.length > 0 && !this.flush()) return slices > 0 ? Progress.Moved : Progress.Stuck;
    if (program.scratchBytes > KEPT_WORKSPACE_BYTES) this.dropWorkspace();
    return Progress.Done;
  }

  dropWorkspace(): void {
    this.workspace = NO_WORKSPACE;
  }

  /** Goes to the next step that has slices in this round, in the next round, or in the next stage. */
  private nextStep(steps: readonly Instruction[], finished: boolean): void {
    if (!finished) this.moreRounds = true;
    do {
      if (++this.step === steps.length) {
        this.step = 0;
        if (this.moreRounds) this.roundStart += WINDOW * this.program.sliceBytes;
        else {
          this.roundStart = 0;
          this.stage++;
        }
        this.moreRounds = false;
        this.areas[Area.Lane] = this.workspaceAddress - this.roundStart * this.program.laneScale;
      }
    } while (this.roundStart > 0 && steps[this.step].bytes <= this.roundStart);
    this.position = this.roundStart;
  }

  /** Moves one slice of a step through all of the step's parts in one pass, or not at all. */
  private moveSlice(step: Instruction, size: number): boolean {
    const { areas, position, program } = this;
    const { from, to, kernel } = step;
    const bytes = size & Size.Bytes;
    let target = 0;
    if (step.targetArea !== Absent.Area)
      target = areas[step.targetArea] + step.targetOffset + position * step.targetScale;

    let source: number;
    if (from === undefined) {
      source = areas[step.sourceArea] + step.sourceOffset + position * step.sourceScale;
    } else {
      const link = from.link!;
      const landing = kernel === Absent.Kernel ? target : 0;
      if (!link.peek(bytes, landing)) return this.block(from);
      const { inbox, inboxAt } = link;
      if (
        inbox[inboxAt + Header.Call] !== program.call ||
        inbox[inboxAt + Header.Shape] !== program.shape ||
        inbox[inboxAt + Header.Count] !== program.count ||
        inbox[inboxAt + Header.Root] !== program.root ||
        inbox[inboxAt + Header.Digest] !== program.digest ||
        inbox[inboxAt + Header.Size] !== size
      ) {
        return this.reportMismatch(from, step);
      }
      if (!link.fetch(landing)) return this.block(from);
      source = link.incoming;
    }

    let sent = 0;
    let secondTarget = 0;
    if (to !== undefined) {
      const link = to.link!;
      if (!link.reserve(bytes)) return this.block(to);
      sent = target !== 0 || kernel !== Absent.Kernel ? target : source;
      if (sent === 0 || !link.sendsFrom(sent, bytes, step.lends)) {
        sent = link.outgoing;
        if (target === 0 || step.parks) target = sent;
        else secondTarget = sent;
      }
    }

    if (kernel !== Absent.Kernel || (target !== 0 && (target !== source || secondTarget !== 0))) {
      args[0] = target;
      args[1] = secondTarget;
      args[2] = source;
      // What is sent from the target is read again at once.
      this.compute(step, bytes, step.streams && target !== sent && target !== source);
    }

    // Data that was taken back while it was read must not go on. The sender's fault arrives by the control plane.
    if (from !== undefined && from.link!.isRevoked()) return this.block(from);
    if (to !== undefined) {
      const link = to.link!;
      to.countSent(bytes, sent === link.outgoing);
      if (!link.send(program, size, sent, step.lends) && !to.unflushed) {
        to.unflushed = true;
        this.unflushed.push(to);
      }
    }
    if (from !== undefined) {
      from.link!.release();
      from.countReceived(bytes);
    }
    return true;
  }

  /** Runs the step's kernel, or copies, between the addresses in `args`. */
  private compute(step: Instruction, bytes: number, streams: boolean): void {
    if (step.kernel === Absent.Kernel && !streams) {
      args[3] = bytes;
      return bytes > 0 ? copy() : undefined;
    }
    const { operandArea, operandOffset, operandScale } = step;
    const { elementBytes } = this.program;
    args[3] = bytes / elementBytes;
    args[4] =
      operandArea === Absent.Area
        ? 0
        : this.areas[operandArea] + operandOffset + this.position * operandScale;
    args[5] = step.kernel;
    args[6] = step.divisor;
    if (!streams) return reduce();
    args[7] = elementBytes;
    stream();
  }

  private block(route: Route): false {
    this.blockedOn = route;
    return false;
  }

  private flush(): boolean {
    const routes = this.unflushed;
    for (let i = routes.length - 1; i >= 0; i--) {
      if (!routes[i].link!.flush()) continue;
      routes[i].unflushed = false;
      routes[i] = routes[routes.length - 1];
      routes.pop();
    }
    return routes.length === 0;
  }

  private isLinked(program: Program): boolean {
    program.unlinked = program.unlinked.filter((route) => !this.group.connect(route));
    this.blockedOn = program.unlinked[0];
    if (program.landings !== undefined) this.offerLandings(program);
    return this.blockedOn === undefined;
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
    this.areas[Area.Lane] = this.workspaceAddress;
    this.areas[Area.Scratch] = this.workspaceAddress + lanesBytes;
  }

  /** The control plane compares the two ranks' histories, and then fails the call. */
  private reportMismatch(route: Route, step: Instruction): false {
    if (!route.troubleReported) {
      const { spec, engine } = this.group;
      engine.line?.post({
        is: 'mismatch',
        group: spec.id,
        peer: route.peer,
        fallback: this.mismatchWith(route, step),
      });
    }
    route.troubleReported = true;
    return this.block(route);
  }

  /** What the slice at hand shows of a mismatch. */
  private mismatchWith(route: Route, step: Instruction): Fault {
    const { program, group } = this;
    const { inbox, inboxAt } = route.link!;
    const theirs = readStamp(inbox, inboxAt);
    const [self, peer] = [partyOf(group.spec, group.spec.rank), partyOf(group.spec, route.peer)];
    const ours = { ...program, digest: program.countsDigest };
    if (theirs.call !== program.call || !sameCall(theirs, program)) {
      return callMismatch(self, ours, peer, {
        ...theirs,
        digest: theirs.digest ^ program.digest ^ ours.digest,
      });
    }
    const size = inbox[inboxAt + Header.Size];
    const sent = `${size & Size.Last ? '' : 'more than '}${(this.position + (size & Size.Bytes)) / program.elementBytes}`;
    return mismatch(
      [
        self,
        `${describeCall(ours)}, expecting ${step.bytes / program.elementBytes} elements from rank ${peer.rank}`,
      ],
      [peer, `the same call, sending ${sent}`],
      'What one rank sends to another must be what that one expects from it.',
    );
  }
}
