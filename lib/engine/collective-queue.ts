import { DataType } from '../data-types.js';
import { RingwireError } from '../errors.js';
import { describeCall, Kind } from '../signature.js';
import type { Call } from './call.js';
import type { Group } from './group.js';
import { exchangeLengths, exchangeObjects } from './object-phases.js';
import { Pipeline, Progress } from './pipeline.js';
import { type Program, ProgramCache } from './program.js';
import type { Route } from './route.js';
import { Task } from './task.js';

/** A communicator's collectives. They run one at a time, in the order made. */
export class CollectiveQueue extends Task {
  private head: Call | undefined = undefined;
  private tail: Call | undefined = undefined;
  /** The head's, once it has started. */
  private program: Program | undefined = undefined;
  private readonly programs: ProgramCache;
  private readonly pipeline: Pipeline;
  callNumber: number;
  /**
   * A digest of every earlier call, which slices carry too. Ranks that disagreed on a call in which they only
   * sent thus find out from the next slice, whichever link it takes.
   */
  private pastCalls = 0;

  constructor(group: Group) {
    super(group);
    this.programs = new ProgramCache(group);
    this.pipeline = new Pipeline(group);
    this.callNumber = group.spec.firstCall - 1;
  }

  /** Starts a call that has its slices, if none is ahead of it. Returns whether it is done; if not, `add` is next. */
  sprint(call: Call): boolean {
    const { program, slices } = call;
    if (program === undefined || this.head !== undefined) return false;
    this.number(program);
    if (this.pipeline.sprint(program, call, slices!)) return true;
    this.program = program;
    return false;
  }

  add(call: Call): void {
    if (call.packed !== undefined) exchangeLengths(call, this.group.spec);
    if (this.tail === undefined) this.head = call;
    else this.tail.next = call;
    this.tail = call;
  }

  advance(): boolean {
    const call = this.head;
    if (call === undefined) return false;
    if (!call.isIntact()) throw this.group.detachedBuffer();
    if (this.program === undefined && !this.start(call)) return true;
    const progress = this.pipeline.advance();
    if (progress !== Progress.Done) return progress === Progress.Moved;
    this.program = undefined;
    if (call.type === DataType.ObjectLength) exchangeObjects(call, this.group.spec);
    else this.finish(call, undefined);
    return true;
  }

  isIdle(): boolean {
    return this.head === undefined;
  }

  pendingCalls(): Call[] {
    const calls = [];
    for (let call = this.head; call; call = call.next) calls.push(call);
    return calls;
  }

  clear(): void {
    this.head = this.tail = this.program = undefined;
    this.programs.clear();
    this.pipeline.dropWorkspace();
  }

  waitsOn(): Route[] {
    return this.program === undefined ? [] : this.pipeline.waitsOn();
  }

  describe(): string {
    return this.program
      ? describeCall({ ...this.program, digest: this.program.countsDigest })
      : 'a collective';
  }

  private start(call: Call): boolean {
    if (call.kind === Kind.Refused) return this.refuse(call, undefined);
    let program: Program;
    try {
      program = call.program ?? this.programs.programFor(call);
    } catch (error) {
      if (error instanceof RingwireError) return this.refuse(call, error);
      throw error;
    }
    if (call.kept && call.slices === undefined && program.short && program.unlinked.length === 0) {
      call.program = program;
      call.slices = this.pipeline.cutAll(program, call);
    }
    this.number(program);
    this.pipeline.start(program, call);
    this.program = program;
    return true;
  }

  private number(program: Program): void {
    program.call = this.callNumber = (this.callNumber + 1) | 0;
    program.digest = program.countsDigest;
    const fingerprint = this.group.history.start(program);
    program.digest ^= this.pastCalls;
    this.pastCalls = Math.imul(this.pastCalls, 0x01000193) ^ fingerprint;
  }

  private refuse(call: Call, error: RingwireError | undefined): false {
    this.callNumber = (this.callNumber + 1) | 0;
    this.group.history.start({ call: this.callNumber, shape: Kind.Refused, count: 0, root: 0, digest: 0 });
    this.finish(call, error);
    return false;
  }

  private finish(call: Call, error: RingwireError | undefined): void {
    this.head = call.next;
    if (this.head === undefined) this.tail = undefined;
    call.next = undefined;
    this.group.engine.settle(call, error);
  }
}
