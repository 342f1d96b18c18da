import { threadId, Worker } from 'node:worker_threads';

import { OpenQuestions } from './calls.js';
import { createLineEnds, type LineEnd } from './line.js';
import { type ControlMethods, DRAIN_MS, type Outcome } from './protocol.js';

export interface ControlStart {
  readonly owner: number;
  readonly engineLine: LineEnd;
}

export interface ControlRequest {
  readonly id: number;
  readonly method: keyof ControlMethods;
  readonly params: unknown[];
}

/**
 * Starts the control thread and talks to it. That thread holds the listeners and the connections to other
 * ranks, so a rank answers, opens links and passes on faults while its main thread is busy.
 */
export class ControlClient {
  readonly engineLine: LineEnd;
  private readonly worker: Worker;
  private readonly questions = new OpenQuestions();
  private failure: Error | undefined;

  constructor() {
    const [engineEnd, controlEnd] = createLineEnds();
    this.engineLine = engineEnd;
    this.worker = new Worker(new URL('thread.js', import.meta.url), {
      name: 'ringwire control',
      workerData: { owner: threadId, engineLine: controlEnd } satisfies ControlStart,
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

  /** Blocks, since it runs when the process exits. */
  leave(failure: string | undefined): void {
    const done = new Int32Array(new SharedArrayBuffer(4));
    this.ask('leave', failure, done).catch(() => undefined);
    if (!this.failure) Atomics.wait(done, 0, 0, DRAIN_MS + 1000);
  }

  async stop(): Promise<void> {
    await this.worker.terminate();
  }
}
