import { existsSync } from 'node:fs';
import {
  MessageChannel,
  type MessagePort,
  receiveMessageOnPort,
  threadId,
  Worker,
} from 'node:worker_threads';

import type { Card } from '../bootstrap/card.js';
import { RingwireError } from '../errors.js';
import { native } from '../native/core.js';
import { OpenQuestions, resultOf } from './calls.js';
import { createLineEnds, type LineEnd } from './line.js';
import {
  type ControlMethods,
  type Decision,
  DRAIN_MS,
  type Enrolment,
  type Motion,
  type Outcome,
  TICK_MS,
} from './protocol.js';

export interface ControlStart {
  readonly owner: number;
  readonly engineLine: LineEnd;
  readonly waitingJoiners: Int32Array;
}

export interface ControlRequest {
  readonly id: number;
  readonly method: keyof ControlMethods;
  readonly params: unknown[];
  /** For a caller that blocks: the answer goes to `port`, and then `done[0]` is set. */
  readonly reply?: { readonly port: MessagePort; readonly done: Int32Array };
}

function threadEnded(): RingwireError {
  return new RingwireError('ERR_TRANSPORT', "This rank's control thread has ended, so it has left the job.");
}

/**
 * Starts the control thread and talks to it. That thread holds the listeners and the connections to other
 * ranks, so a rank answers, opens links and passes on faults while its main thread is busy.
 */
export class ControlClient {
  readonly engineLine: LineEnd;
  readonly waitingJoiners = new Int32Array(new SharedArrayBuffer(4));
  private readonly worker: Worker;
  private readonly questions = new OpenQuestions();
  /** Descriptors that last as long as the thread, and that it does not close itself. */
  private readonly held: number[];
  private failure: Error | undefined;
  private threadPath = '';

  constructor() {
    const [engineEnd, controlEnd] = createLineEnds();
    this.engineLine = engineEnd;
    this.held = [engineEnd.bell];
    this.worker = new Worker(new URL('thread.js', import.meta.url), {
      name: 'ringwire control',
      workerData: {
        owner: threadId,
        engineLine: controlEnd,
        waitingJoiners: this.waitingJoiners,
      } satisfies ControlStart,
      transferList: [controlEnd.port],
      // The program's own loaders, preloads and streams are not for this thread.
      execArgv: [],
      env: { ...process.env, NODE_OPTIONS: '' },
      stdout: true,
      stderr: true,
    });
    this.worker.on('message', ({ id, outcome }: { id: number; outcome: Outcome }) => {
      this.questions.answer(id, outcome);
      if (this.questions.count === 0) this.worker.unref();
    });
    this.worker.on('error', (error) => this.questions.rejectAll((this.failure = error)));
    this.worker.on('exit', () => this.questions.rejectAll((this.failure ??= threadEnded())));
    this.worker.unref();
  }

  ask<Method extends keyof ControlMethods>(
    method: Method,
    ...params: Parameters<ControlMethods[Method]>
  ): Promise<Awaited<ReturnType<ControlMethods[Method]>>> {
    if (this.failure) return Promise.reject(this.failure);
    this.worker.ref();
    return this.questions.ask((id) =>
      this.worker.postMessage({ id, method, params } satisfies ControlRequest),
    );
  }

  /** Takes over what `createCard` has `opened`, and returns every member's card. */
  async enrol(enrolment: Enrolment, opened: number[]): Promise<Card[]> {
    const sockets = Object.values(enrolment.sockets);
    this.held.push(...opened.splice(0).filter((descriptor) => !sockets.includes(descriptor)));
    const [threadPath, cards] = await Promise.all([this.ask('threadPath'), this.ask('enrol', enrolment)]);
    this.threadPath = threadPath;
    return cards;
  }

  agreeSync(motion: Motion): Decision {
    if (this.failure) throw this.failure;
    const { port1, port2 } = new MessageChannel();
    const reply = { port: port2, done: new Int32Array(new SharedArrayBuffer(4)) };
    this.worker.postMessage({ id: 0, method: 'agree', params: [motion], reply } satisfies ControlRequest, [
      port2,
    ]);
    // Node reports a thread's end only through the event loop.
    while (Atomics.wait(reply.done, 0, 0, TICK_MS) === 'timed-out')
      if (!existsSync(this.threadPath)) throw (this.failure = threadEnded());
    const outcome = receiveMessageOnPort(port1)!.message as Outcome;
    port1.close();
    return resultOf(outcome) as Decision;
  }

  /** Blocks, since it runs when the process exits. */
  leave(failure: string | undefined): void {
    const done = new Int32Array(new SharedArrayBuffer(4));
    this.ask('leave', failure, done).catch(() => undefined);
    if (!this.failure) Atomics.wait(done, 0, 0, DRAIN_MS + 1000);
  }

  /** After a failed start. Otherwise each new attempt would leave a thread behind, which answers for a job that is not. */
  async abandon(): Promise<void> {
    await this.ask('abandon').catch(() => undefined);
    this.failure ??= threadEnded();
    await this.worker.terminate();
    for (const descriptor of this.held.splice(0)) native.release(descriptor);
  }
}
