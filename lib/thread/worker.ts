/** The progress thread: an engine like the inline one, whose calls come from the program's thread. */
import { realpathSync } from 'node:fs';

import { Line } from '../control/line.js';
import { Call } from '../engine/call.js';
import { type RingwireError, toFault } from '../errors.js';
import { copyBytes } from '../native/core.js';
import { workFor } from '../native/load.js';
import { type Runner, startInlineEngine } from '../runner.js';
import type { Failure, FromThread, Patch, Questions, Submission, ThreadStart, ToThread } from './protocol.js';

function failureOf({ code, message, ranks, recentCalls }: RingwireError): Failure {
  return { code, message, ranks, recentCalls };
}

function apply({ target, source, bytes }: Patch): void {
  copyBytes(target, 0, source, bytes);
}

/** Returns at once, with a path that exists for as long as the thread does. It then lives on its event loop. */
export default function serve({ owner, controlLine, programLine }: ThreadStart): string {
  workFor(owner);
  // The program may need this very core, so waiting gives it up.
  const open = startInlineEngine(controlLine, { crowded: true });
  const line = new Line<FromThread, ToThread>(programLine);
  const groups = new Map<string, { runner: Runner; rank: number }>();
  /** The pending calls, and what is to be copied when each settles. */
  const due = new Map<number, Patch[]>();

  const questions: Questions = {
    open: (id, spec, prearranged) =>
      void groups.set(id, { runner: open(spec, prearranged), rank: spec.rank }),
    fail: (id, fault) => groups.get(id)!.runner.fail(fault),
    stats: (id) => groups.get(id)!.runner.stats(),
    failure(id) {
      try {
        groups.get(id)!.runner.checkUsable();
        return undefined;
      } catch (error) {
        return failureOf(error as RingwireError);
      }
    },
    close(id) {
      void groups.get(id)!.runner.close();
      const last = { stats: questions.stats(id), failure: questions.failure(id)! };
      groups.delete(id);
      return last;
    },
  };

  function run({ group, id, terms, patches }: Submission): void {
    const call = Object.assign(new Call(), terms);
    const own: Patch[] = [];
    due.set(id, own);
    for (const patch of patches) {
      const waiting = due.get(patch.after);
      if (waiting) waiting.push(patch);
      else apply(patch);
    }
    call.onSettled = ({ error, received, counts }) => {
      due.delete(id);
      own.forEach(apply);
      line.notify({ is: 'settled', id, failure: error && failureOf(error), received, counts });
    };
    const { runner } = groups.get(group)!;
    runner.submit(call);
    runner.drive(call);
  }

  line.listen((message) => {
    if (message.is === 'call') return run(message);
    let answer;
    try {
      answer = (questions[message.name] as (...params: unknown[]) => unknown)(...message.params);
    } catch (error) {
      answer = error;
    }
    line.notify({ is: 'answer', id: message.id, answer });
  });

  // If this thread ended, the rank would end with it.
  process.on('uncaughtException', (error) => {
    for (const { runner, rank } of groups.values())
      runner.fail(toFault(error, 'ERR_TRANSPORT', `The progress thread of rank ${rank} failed`, [rank]));
  });
  return realpathSync('/proc/thread-self');
}
