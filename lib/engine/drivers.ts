/** The ways to wait for the engine. Each spins briefly, and then sleeps on the engine's poller. */
// Not the globals, which fake timers replace.
import { performance } from 'node:perf_hooks';
import { clearTimeout, setImmediate, setTimeout } from 'node:timers';

import { native, type Watcher } from '../native/core.js';
import { Kind } from '../signature.js';
import type { Call } from './call.js';
import type { Engine } from './engine.js';

const { yieldCore } = native;

const enum Spin {
  /** Reading the clock costs as much as a pass. */
  PassesPerBurst = 16,
  CallsPerClockReading = 32,
}

/** Longer than it takes a peer to wake, or two ranks would fall into waking each other on every slice. */
const SPIN_MS = 0.5;
/** Ranks of a training job arrive some milliseconds apart, and the last would then wait for the others to wake. */
const BLOCKING_SPIN_MS = 5;
const BURST_MS = 0.2;
/** How long awaited calls may keep the event loop from turning: while waiting, and while moving. */
const IDLE_TURN_MS = 0.1;
const BUSY_TURN_MS = 4;

/** Advances a few times, or until `call` (with none, every call) has settled. Returns whether anything moved. */
function burst(engine: Engine, call: Call | undefined): boolean {
  let firstMove = 0;
  for (let passes = 0; passes < Spin.PassesPerBurst; passes++) {
    if (engine.advance()) {
      if (call === undefined ? engine.active.length === 0 : call.settled) return true;
      // A pass that moves may take long, and the caller has a clock to keep.
      const now = performance.now();
      firstMove ||= now;
      if (now - firstMove > BURST_MS) break;
    } else if (engine.crowded) {
      yieldCore();
      passes += 3;
    }
  }
  return firstMove > 0;
}

/** Returns when a submitted call has settled. Other pending calls move meanwhile. */
export function block(engine: Engine, call: Call): void {
  if (!call.settled) keepBlocking(engine, call);
}

function keepBlocking(engine: Engine, call: Call): void {
  if (burst(engine, call) && call.settled) return;
  let lastMove = performance.now();
  engine.watchdog.startClock(call, lastMove);
  while (!call.settled) {
    const moved = burst(engine, call);
    const now = performance.now();
    if (moved) {
      lastMove = now;
      engine.watchdog.check(now);
    } else if (now - lastMove <= (engine.crowded ? SPIN_MS : BLOCKING_SPIN_MS)) {
      // V8 compiles and collects on threads that may have only this core.
      yieldCore();
    } else {
      const sleepMs = engine.prepareToSleep();
      if (sleepMs > 0) engine.wake(sleepMs);
      else lastMove = now;
    }
  }
}

/** Moves awaited calls from the event loop, and keeps the loop alive while there are any. */
export class EventLoopDriver {
  private readonly watcher: Watcher;
  private timer: NodeJS.Timeout | undefined;
  private microtaskQueued = false;
  /** Whether the event loop has not turned since `heldSince`. An immediate is then on its way. */
  private holding = false;
  private heldSince = 0;
  private lastMove = 0;
  private callsUntilClock: number = Spin.CallsPerClockReading;
  private yielding = false;

  constructor(private readonly engine: Engine) {
    this.watcher = new native.Watcher(engine.poller, this.onWake);
  }

  /** Takes up the pending calls again, after something else has moved them and used up their edges. */
  resume(): void {
    if (!this.holding) this.hold();
  }

  /** Whether a new call may start at once. A loop of calls that each end at once would starve timers and I/O. */
  admit(): boolean {
    this.resume();
    this.yielding = --this.callsUntilClock === 0 && this.isTurnOverdue();
    return !this.yielding;
  }

  /** As `admit`, if that would have nothing to do but count. */
  admitUnseen(): boolean {
    if (!this.holding || this.callsUntilClock === 1) return false;
    this.callsUntilClock--;
    return true;
  }

  /** Sees a submitted call through. It may have settled when this returns. */
  drive(call: Call): void {
    if (!call.settled) this.keepDriving(call);
  }

  private isTurnOverdue(): boolean {
    this.callsUntilClock = Spin.CallsPerClockReading;
    return performance.now() - this.heldSince > BUSY_TURN_MS;
  }

  private keepDriving(call: Call): void {
    const { engine, yielding } = this;
    this.resume();
    if (!yielding) {
      // A message's partner is often this rank's very next call, so it is not waited for here.
      if (call.kind < Kind.Send && engine.active.length === 1) burst(engine, call);
      else engine.advance();
    }
    if (call.settled) return;
    this.lastMove = performance.now();
    engine.watchdog.startClock(call, this.lastMove);
    if (yielding || this.microtaskQueued) return;
    this.microtaskQueued = true;
    void Promise.resolve().then(this.onMicrotask);
  }

  private hold(): void {
    this.holding = true;
    this.heldSince = performance.now();
    setImmediate(this.onTurn);
  }

  /** Advances until a call settles or the event loop is owed a turn. */
  private spin(): void {
    const { engine } = this;
    const settledBefore = engine.settledCalls;
    const start = performance.now();
    for (
      let now = start;
      engine.active.length > 0 && engine.settledCalls === settledBefore;
      now = performance.now()
    ) {
      if (now - this.heldSince > BUSY_TURN_MS || now - Math.max(start, this.lastMove) > IDLE_TURN_MS) return;
      if (burst(engine, undefined)) this.lastMove = now;
    }
  }

  private readonly onMicrotask = (): void => {
    this.microtaskQueued = false;
    this.spin();
  };

  private readonly onTurn = (): void => {
    const { engine } = this;
    this.holding = false;
    clearTimeout(this.timer);
    this.watcher.expect(false, false);
    if (engine.active.length === 0) return;
    const now = performance.now();
    if (engine.advance()) this.lastMove = now;
    if (now - this.lastMove > SPIN_MS) {
      const sleepMs = engine.prepareToSleep();
      if (sleepMs > 0) {
        this.watcher.expect(true, false);
        this.timer = setTimeout(this.onWake, sleepMs);
        return;
      }
      this.lastMove = now;
    }
    engine.watchdog.check(now);
    this.hold();
    this.spin();
  };

  private readonly onWake = (): void => {
    this.engine.wake(0);
    if (!this.holding) this.onTurn();
  };
}
