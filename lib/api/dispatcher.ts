import { setTimeout as sleep } from 'node:timers/promises';

import { messageOf, RingwireError } from '../errors.js';
import { type GroupSpec, partyOf } from '../group-spec.js';
import type { Runner } from '../runner.js';
import { Kind, nameOf } from '../signature.js';
import { type Describe, pairUp, recv, send } from './calls.js';
import { type Request, show } from './request.js';
import { RequestStore } from './request-store.js';
import { SignalWatch } from './signals.js';

/** How long `close()` waits for sends that no receive has matched yet. */
const UNMATCHED_SEND_MS = 5000;

function outcomeOf(request: Request): unknown {
  if (request.error !== undefined) throw request.error;
  return request.finish === undefined ? request.result : request.finish(request);
}

/** Takes a communicator's calls from their arguments to their results, blocking or awaited. */
export class Dispatcher {
  private readonly blocking: RequestStore;
  private readonly awaited: RequestStore;
  private readonly pending = new Map<Request, Promise<unknown>>();
  private readonly signals = new SignalWatch((reason) => this.abort(reason));
  private closing = false;

  constructor(
    private readonly spec: GroupSpec,
    private readonly runner: Runner,
  ) {
    this.blocking = new RequestStore(spec, false);
    this.awaited = new RequestStore(spec, true);
  }

  block(describe: Describe, data: unknown, options: unknown, peer?: unknown): unknown {
    const known = this.blocking.find(describe, data, options, peer);
    if (known !== undefined && this.runner.sprint?.(known)) return known.result;
    return this.blockOn(known?.renew() ?? this.make(this.blocking, describe, data, options, peer));
  }

  private blockOn(request: Request): unknown {
    this.runner.submit(request);
    this.runner.block(request);
    const result = outcomeOf(request);
    this.blocking.giveBack(request);
    return result;
  }

  start(describe: Describe, data: unknown, options: unknown, peer?: unknown): Promise<unknown> {
    try {
      const known = this.awaited.find(describe, data, options, peer);
      if (known?.resolved !== undefined && this.runner.sprint?.(known)) return known.resolved;
      return this.launch(known?.renew() ?? this.make(this.awaited, describe, data, options, peer));
    } catch (error) {
      return Promise.reject(error as Error);
    }
  }

  blockOnExchange(data: unknown, to: unknown, out: unknown, from: unknown, options: unknown): unknown {
    const halves = this.prepareExchange(this.blocking, data, to, out, from, options);
    for (const half of halves) this.runner.submit(half);
    for (const half of halves) this.runner.block(half);
    const [, result] = halves.map(outcomeOf);
    this.blocking.giveBack(halves[0]);
    return result;
  }

  async startExchange(
    data: unknown,
    to: unknown,
    out: unknown,
    from: unknown,
    options: unknown,
  ): Promise<unknown> {
    const halves = this.prepareExchange(this.awaited, data, to, out, from, options);
    return (await Promise.all(halves.map(async (half) => this.launch(half))))[1];
  }

  abort(reason: unknown): void {
    const { rank } = this.spec;
    const why = typeof reason === 'string' || reason instanceof Error ? messageOf(reason) : show(reason);
    const message = `The communicator was aborted by ${nameOf(partyOf(this.spec, rank))}: ${why}`;
    this.runner.fail({ code: 'ERR_ABORTED', message, ranks: [rank] });
  }

  checkOpen(): void {
    if (this.closing) throw new RingwireError('ERR_CLOSED', 'The communicator is closed.', [this.spec.rank]);
  }

  /** Lets the collectives already made finish, and sends for a while. Receives that are still pending then reject. */
  async close(): Promise<void> {
    this.closing = true;
    this.blocking.clear();
    this.awaited.clear();
    const settling = (wanted: (kind: Kind) => boolean): Promise<unknown> =>
      Promise.allSettled(
        [...this.pending].filter(([{ kind }]) => wanted(kind)).map(([, promise]) => promise),
      );
    await settling((kind) => kind < Kind.Send);
    await Promise.race([
      settling((kind) => kind === Kind.Send),
      sleep(UNMATCHED_SEND_MS, undefined, { ref: false }),
    ]);
    await this.runner.close();
  }

  private make(
    store: RequestStore,
    describe: Describe,
    data: unknown,
    options: unknown,
    peer: unknown,
  ): Request {
    const request = this.prepare(store, describe, data, options, peer);
    store.offer(request, describe, data, peer);
    return request;
  }

  private prepare(
    store: RequestStore,
    describe: Describe,
    data: unknown,
    options: unknown,
    peer: unknown,
  ): Request {
    this.checkOpen();
    const request = store.take();
    try {
      describe(request, data, options, peer);
    } catch (error) {
      if (request.kind < Kind.Send) this.useUpNumber();
      throw error;
    }
    return request;
  }

  /** So that this rank's next collective cannot pair with its peers' present one. */
  private useUpNumber(): void {
    const refused = this.awaited.take();
    refused.kind = Kind.Refused;
    this.runner.submit(refused);
    this.runner.drive(refused);
  }

  private prepareExchange(
    store: RequestStore,
    data: unknown,
    to: unknown,
    out: unknown,
    from: unknown,
    options: unknown,
  ): Request[] {
    const sending = this.prepare(store, send, data, options, to);
    const receiving = this.prepare(store, recv, out, options, from);
    pairUp(sending, receiving);
    return [sending, receiving];
  }

  private launch(request: Request): Promise<unknown> {
    if (request.signal?.aborted) this.abort(request.signal.reason);
    this.runner.submit(request);
    this.runner.drive(request);
    if (!request.settled) return this.promise(request);
    const result = outcomeOf(request);
    const resolved = (request.resolved ??= Promise.resolve(result));
    this.awaited.giveBack(request);
    return resolved;
  }

  private promise(request: Request): Promise<unknown> {
    const { signal } = request;
    if (signal) this.signals.add(signal);
    const promise = new Promise((resolve, reject: (error: Error) => void) => {
      request.onSettled = () => {
        this.pending.delete(request);
        if (signal) this.signals.remove(signal);
        try {
          resolve(outcomeOf(request));
        } catch (error) {
          reject(error as Error);
        }
      };
    });
    this.pending.set(request, promise);
    return promise;
  }
}
