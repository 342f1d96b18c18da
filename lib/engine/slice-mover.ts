import type { Fault } from '../errors.js';
import { partyOf } from '../group-spec.js';
import { native } from '../native/core.js';
import { callMismatch, describeCall, mismatch, readStamp, sameCall } from '../signature.js';
import { Header, Size } from '../transports/link.js';
import type { Group } from './group.js';
import { Absent, type Instruction, type Program } from './program.js';
import type { Route } from './route.js';

const { args, copy, reduce, stream } = native;

/** The part of a step that moves at once. An address is 0 where the step has no such place. */
export class Slice {
  /** In bytes of the step. */
  position = 0;
  /** As in the header. */
  size = 0;
  source = NaN;
  operand = NaN;
  target = NaN;

  constructor(public step: Instruction) {}

  /** `areas` has the address of each Area. */
  cut(areas: Float64Array, position: number, sliceBytes: number): this {
    const { step } = this;
    const left = step.bytes - position;
    this.position = position;
    this.size = left <= sliceBytes ? left | Size.Last : sliceBytes;
    this.source = areas[step.sourceArea] + step.sourceOffset + position * step.sourceScale;
    this.operand = areas[step.operandArea] + step.operandOffset + position * step.operandScale;
    this.target = areas[step.targetArea] + step.targetOffset + position * step.targetScale;
    return this;
  }
}

/** Takes slices through the links and kernels of one communicator. */
export class SliceMover {
  /** The route that the last slice which could not move waits for. */
  blockedOn: Route | undefined = undefined;
  readonly unflushed: Route[] = [];

  constructor(private readonly group: Group) {}

  /** Moves a slice through all of its step's parts in one pass, or not at all. */
  move(slice: Slice, program: Program): boolean {
    const { from, to } = slice.step;
    if (from !== undefined) return this.receive(slice, program, from);
    if (to !== undefined) return this.send(slice, program, to);
    keep(slice);
    return true;
  }

  /** Whether no link needs this rank or its memory any longer. */
  flush(): boolean {
    const routes = this.unflushed;
    for (let i = routes.length - 1; i >= 0; i--) {
      if (!routes[i].link!.flush()) continue;
      routes[i].unflushed = false;
      routes[i] = routes[routes.length - 1];
      routes.pop();
    }
    return routes.length === 0;
  }

  private receive(slice: Slice, program: Program, from: Route): boolean {
    const { step, size } = slice;
    const link = from.link!;
    const landing = step.kernel === Absent.Kernel ? slice.target : 0;
    for (let peeks = step.peeks; !link.peek(size & Size.Bytes, landing);)
      if (--peeks === 0) return this.block(from);
    const { inbox, inboxAt } = link;
    if (
      inbox[inboxAt + Header.Call] !== program.call ||
      inbox[inboxAt + Header.Shape] !== program.shape ||
      inbox[inboxAt + Header.Count] !== program.count ||
      inbox[inboxAt + Header.Root] !== program.root ||
      inbox[inboxAt + Header.Digest] !== program.digest ||
      inbox[inboxAt + Header.Size] !== size
    ) {
      return this.reportMismatch(slice, program, from);
    }
    if (!link.fetch(landing)) return this.block(from);
    slice.source = link.incoming;
    if (step.to !== undefined) {
      if (!this.send(slice, program, step.to)) return false;
    } else {
      keep(slice);
      if (link.isRevoked()) return this.block(from);
    }
    link.release();
    from.countReceived(size & Size.Bytes);
    return true;
  }

  private send(slice: Slice, program: Program, to: Route): boolean {
    const { step, size, source, target } = slice;
    const bytes = size & Size.Bytes;
    const link = to.link!;
    if (!link.reserve(bytes)) return this.block(to);
    let sent = target !== 0 || step.kernel !== Absent.Kernel ? target : source;
    const staged = sent === 0 || !link.sendsFrom(sent, bytes, step.lends);
    if (staged) sent = link.outgoing;
    // What is sent from the target is read again at once, so it stays in the cache.
    const keeps = staged && target !== 0 && !step.parks;
    args[0] = keeps ? target : sent;
    args[1] = keeps ? sent : 0;
    compute(slice, keeps && step.streams);

    // Data that was taken back while it was read must not go on. The sender's fault arrives by the control plane.
    if (step.from !== undefined && step.from.link!.isRevoked()) return this.block(step.from);
    if (!link.send(program, size, sent, step.lends) && !to.unflushed) {
      to.unflushed = true;
      this.unflushed.push(to);
    }
    to.countSent(bytes, staged);
    return true;
  }

  private block(route: Route): false {
    this.blockedOn = route;
    return false;
  }

  /** The control plane compares the two ranks' histories, and then fails the call. */
  private reportMismatch(slice: Slice, program: Program, route: Route): false {
    if (!route.troubleReported) {
      const { spec, engine } = this.group;
      const fallback = this.mismatchWith(slice, program, route);
      engine.line?.post({ is: 'mismatch', group: spec.id, peer: route.peer, fallback });
    }
    route.troubleReported = true;
    return this.block(route);
  }

  /** What the slice at hand shows of a mismatch. */
  private mismatchWith({ step, position }: Slice, program: Program, route: Route): Fault {
    const { spec } = this.group;
    const { inbox, inboxAt } = route.link!;
    const theirs = readStamp(inbox, inboxAt);
    const [self, peer] = [partyOf(spec, spec.rank), partyOf(spec, route.peer)];
    const ours = { ...program, digest: program.countsDigest };
    if (theirs.call !== program.call || !sameCall(theirs, program)) {
      return callMismatch(self, ours, peer, {
        ...theirs,
        digest: theirs.digest ^ program.digest ^ ours.digest,
      });
    }
    const size = inbox[inboxAt + Header.Size];
    const sent = `${size & Size.Last ? '' : 'more than '}${(position + (size & Size.Bytes)) / 2 ** step.elementShift}`;
    return mismatch(
      [
        self,
        `${describeCall(ours)}, expecting ${step.bytes / 2 ** step.elementShift} elements from rank ${peer.rank}`,
      ],
      [peer, `the same call, sending ${sent}`],
      'What one rank sends to another must be what that one expects from it.',
    );
  }
}

/** Makes the result of a slice that is not sent on. */
function keep(slice: Slice): void {
  args[0] = slice.target;
  args[1] = 0;
  compute(slice, slice.step.streams);
}

/** Runs the step's kernel, or copies, into the one or two targets that `args` begins with. */
function compute(slice: Slice, streams: boolean): void {
  const { step, source } = slice;
  const bytes = slice.size & Size.Bytes;
  const there = args[0] === source;
  args[2] = source;
  if (step.kernel === Absent.Kernel && (there || !streams)) {
    args[3] = bytes;
    if (bytes > 0 && (!there || args[1] !== 0)) copy();
    return;
  }
  args[3] = bytes >> step.elementShift;
  args[4] = slice.operand;
  args[5] = step.kernel;
  args[6] = step.divisor;
  if (!streams || there) return reduce();
  args[7] = 1 << step.elementShift;
  stream();
}
