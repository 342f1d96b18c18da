import { Line, type LineEnd } from './control/line.js';
import type { Call } from './engine/call.js';
import { block, EventLoopDriver } from './engine/drivers.js';
import { Engine } from './engine/engine.js';
import { Group, type LinkStats } from './engine/group.js';
import type { Fault } from './errors.js';
import type { GroupSpec } from './group-spec.js';
import type { Prearranged } from './transports/link.js';

/** Runs one communicator's calls, wherever its engine is. */
export interface Runner {
  /** Tries to make a settled call again, all at once and leaving it as it is. After a false, it must be submitted. */
  sprint?(call: Call): boolean;
  /** Puts a call in line. One of the next two follows. */
  submit(call: Call): void;
  /** Returns when the call has settled. */
  block(call: Call): void;
  /** Sees the call through in the background. It may have settled when this returns. */
  drive(call: Call): void;
  /** Fails the communicator on every rank. */
  fail(fault: Fault): void;
  /** Throws if the communicator has failed. */
  checkUsable(): void;
  stats(): LinkStats[];
  /** Resolves when the control thread has been told. */
  close(): Promise<void>;
}

export type OpenRunner = (spec: GroupSpec, prearranged?: ReadonlyMap<number, Prearranged>) => Runner;

class InlineRunner implements Runner {
  constructor(
    private readonly engine: Engine,
    private readonly driver: EventLoopDriver,
    private readonly group: Group,
  ) {}

  sprint(call: Call): boolean {
    return (!call.awaited || this.driver.admitUnseen()) && this.group.sprint(call);
  }

  submit(call: Call): void {
    this.group.submit(call, !call.awaited || this.driver.admit());
  }

  block(call: Call): void {
    block(this.engine, call);
    if (this.engine.active.length > 0) this.driver.resume();
  }

  drive(call: Call): void {
    this.driver.drive(call);
  }

  fail(fault: Fault): void {
    this.engine.readMail();
    this.group.fail(fault);
    this.driver.resume();
  }

  checkUsable(): void {
    this.group.checkUsable();
  }

  stats(): LinkStats[] {
    return this.group.stats();
  }

  close(): Promise<void> {
    this.group.close();
    this.driver.resume();
    return Promise.resolve();
  }
}

/** An engine on the calling thread. */
export function startInlineEngine(line: LineEnd | undefined, { crowded = false } = {}): OpenRunner {
  const engine = new Engine(line && new Line(line));
  engine.crowded = crowded;
  const driver = new EventLoopDriver(engine);
  return (spec, prearranged) => new InlineRunner(engine, driver, new Group(engine, spec, prearranged));
}
