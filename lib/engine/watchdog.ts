import { SURVEY_MS, TICK_MS, type Wait } from '../control/protocol.js';
import type { Call } from './call.js';
import type { Engine } from './engine.js';
import type { Task } from './task.js';

/** How long past a deadline the control plane has to name the culprits. */
const BLAME_MS = SURVEY_MS + 1000;

/** Keeps the deadlines, and tells the control plane of tasks that are not moving. */
export class Watchdog {
  private nextTick = 0;
  private nextDeadline = Infinity;

  constructor(private readonly engine: Engine) {}

  /** Calls that never wait never read the clock, so a deadline counts from the first wait. */
  startClock(call: Call, now: number): void {
    if (call.deadline !== Infinity) return;
    call.deadline = now + call.timeoutMs;
    this.nextDeadline = Math.min(this.nextDeadline, call.deadline);
  }

  /** Does what is due, and returns the milliseconds until more is. 0 if a call may have settled. */
  check(now: number): number {
    if (now >= this.nextDeadline) {
      this.expire(now);
      return 0;
    }
    if (now >= this.nextTick) {
      this.nextTick = now + TICK_MS;
      for (const task of this.engine.active) this.tick(task, now);
    }
    return Math.ceil(Math.min(this.nextTick, this.nextDeadline) - now);
  }

  private tick(task: Task, now: number): void {
    if (task.moved || task.isIdle()) {
      task.moved = task.warned = false;
      task.stalledSince = now;
      return;
    }
    const warn = !task.warned && now - task.stalledSince >= task.group.spec.settings.warnAfterMs;
    task.warned ||= warn;
    this.engine.line?.post({ is: 'stalled', wait: waitOf(task, now - task.stalledSince), warn });
  }

  private expire(now: number): void {
    this.nextDeadline = Infinity;
    for (const task of this.engine.active) {
      let surveyed = false;
      for (const call of task.pendingCalls()) {
        if (call.deadline <= now && !call.settled) {
          const wait = waitOf(task, call.timeoutMs, [call]);
          if (call.overdue || !this.engine.line) {
            const message = `On ${task.group.selfName()}, ${wait.description} did not finish within ${call.timeoutMs} ms.`;
            task.group.fail({ code: 'ERR_TIMEOUT', message, ranks: wait.peers });
          } else if (!surveyed) {
            this.engine.line.post({ is: 'overdue', wait });
          }
          surveyed = call.overdue = true;
          call.deadline = now + BLAME_MS;
        }
        this.nextDeadline = Math.min(this.nextDeadline, call.deadline);
      }
    }
  }
}

function waitOf(task: Task, ms: number, calls?: Call[]): Wait {
  const peers = [...new Set(task.waitsOn().map((route) => route.peer))];
  return { group: task.group.spec.id, call: task.callNumber, description: task.describe(calls), peers, ms };
}
