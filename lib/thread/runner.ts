import type { LineEnd } from '../control/line.js';
import type { Call } from '../engine/call.js';
import { detachedBuffer, type LinkStats } from '../engine/group.js';
import { type Fault, RingwireError, toFault } from '../errors.js';
import type { GroupSpec } from '../group-spec.js';
import type { Heap } from '../heap.js';
import type { OpenRunner, Runner } from '../runner.js';
import { BlockPool } from './block-pool.js';
import { ThreadClient } from './client.js';
import type { CallTerms, Failure, Settlement } from './protocol.js';
import { type Staged, Staging } from './staging.js';

function errorOf(failure: Failure): RingwireError {
  return Object.assign(RingwireError.from(failure), { recentCalls: failure.recentCalls });
}

function termsOf(call: Call, { input, output }: Staged): CallTerms {
  const { kind, type, op, count, counts, sendCounts, root, tag, timeoutMs } = call;
  // A view would take the whole of its buffer along.
  const packed = call.packed && new Uint8Array(call.packed);
  return { kind, type, op, count, counts, sendCounts, root, tag, input, output, timeoutMs, packed };
}

/** Hands a communicator's calls to the progress thread. */
class ThreadRunner implements Runner {
  /** What the progress thread last knew of the communicator, once it has closed. */
  private closed: { stats: LinkStats[]; failure: Failure } | undefined;

  constructor(
    private readonly thread: ThreadClient,
    private readonly spec: GroupSpec,
    private readonly staging: Staging,
  ) {}

  submit(call: Call): void {
    if (this.closed) return call.settle(errorOf(this.closed.failure));
    const { id: group, rank } = this.spec;
    const id = this.thread.nextId();
    let staged: Staged;
    try {
      staged = this.staging.stage(call, id);
    } catch (error) {
      const fault = toFault(error, 'ERR_TRANSPORT', `Rank ${rank} has no room to copy an array`, [rank]);
      return this.failCall(call, fault);
    }
    const terms = termsOf(call, staged);
    this.thread.submit({ is: 'call', group, id, terms, patches: staged.patches }, (settlement) =>
      this.settle(call, staged, settlement),
    );
  }

  block(call: Call): void {
    this.thread.waitUntil(() => call.settled);
  }

  drive(): void {}

  fail(fault: Fault): void {
    if (!this.closed) this.thread.ask('fail', this.spec.id, fault);
  }

  checkUsable(): void {
    const failure = this.failure();
    if (failure) throw errorOf(failure);
  }

  stats(): LinkStats[] {
    return this.closed?.stats ?? this.thread.ask('stats', this.spec.id);
  }

  close(): Promise<void> {
    this.closed ??= this.thread.ask('close', this.spec.id);
    return Promise.resolve();
  }

  private failure(): Failure | undefined {
    return this.closed?.failure ?? this.thread.ask('failure', this.spec.id);
  }

  private failCall(call: Call, fault: Fault): void {
    this.fail(fault);
    call.settle(errorOf(this.failure()!));
  }

  private settle(call: Call, staged: Staged, { failure, received, counts }: Settlement): void {
    const intact = call.isIntact();
    this.staging.unstage(staged, intact && !failure);
    if (!intact) return this.failCall(call, detachedBuffer(this.spec));
    call.received = received;
    call.counts = counts;
    call.settle(failure && errorOf(failure));
  }
}

/** An engine on a thread of its own, which lasts as long as this one. */
export async function startThreadedEngine(line: LineEnd | undefined, heap: Heap): Promise<OpenRunner> {
  const thread = await ThreadClient.start(line);
  const pool = new BlockPool(heap);
  return (spec, prearranged) => {
    thread.ask('open', spec.id, spec, prearranged);
    return new ThreadRunner(thread, spec, new Staging(spec, pool));
  };
}
