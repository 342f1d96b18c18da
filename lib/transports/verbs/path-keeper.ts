import { messageOf } from '../../errors.js';
import { ibverbs } from '../../native/verbs.js';
import { Adapter, type AdapterUser } from './adapter.js';
import type { Tenant } from './endpoint-store.js';
import { type Endpoint, leads, type OwnEndpoint, PathBuilder } from './endpoint.js';
import { describeStatus, explainProof } from './explain.js';
import { immediate, Native, nativeWord, Path, pathWord, Region, SLOTS, Word } from './layout.js';
import type { LinkKeeper } from './link-keeper.js';
import type { CardPort } from './choice.js';

/** How long an evicted path waits for a thread or a peer that is not running. */
const GRACE_MS = 1000;
const FIRST_BACKOFF_MS = 100;
const LAST_BACKOFF_MS = 2000;

/** What one end says in one phase of a path's life. */
export interface PathNote {
  readonly failure?: string;
  readonly endpoint?: Endpoint;
  /** The words of its slots, once its queue pairs have stopped. */
  readonly slots?: readonly number[];
}

/** A first generation that was made, and exchanged through the launcher, before the link was negotiated. */
export interface ArrangedPath {
  readonly own?: OwnEndpoint;
  readonly peer?: Endpoint;
}

/**
 * Opens, watches and stops one path, on the control thread. The two ends go through the same phases in step,
 * each sending one note in each phase, so either can start a phase and they always agree on how it ended.
 */
export class PathKeeper implements AdapterUser, Tenant {
  /** Failures since it last carried anything, and the latest of them. */
  failures = 0;
  lastFailure = '';
  private readonly builder: PathBuilder;
  private readonly adapter: Adapter;
  private readonly notes: PathNote[] = [];
  private waiter: (() => void) | undefined = undefined;
  private quickTimer: NodeJS.Timeout | undefined = undefined;
  private generation = 0;
  private retryAt = 0;
  private evicted = false;
  private portDown = false;
  private seenPosted = 0;
  private seenCompleted = 0;
  private completedAt = 0;

  constructor(
    private readonly link: LinkKeeper,
    private readonly rail: number,
    private readonly port: CardPort,
    private readonly arranged: ArrangedPath | undefined,
  ) {
    this.builder = new PathBuilder(link.bundle, rail, port, link.terms);
    this.adapter = Adapter.join(this, port, link.terms.settings);
  }

  /** Once the link has ended, this is left waiting and is collected. */
  async run(): Promise<never> {
    for (;;) {
      await this.exchange({});
      this.generation++;
      this.evicted = this.portDown = false;
      const failure = (await this.open()) ?? (await this.serve());
      await this.settle();
      if (failure !== undefined) this.recordFailure(failure);
      this.set(Path.Wanted, 0);
      this.link.wakeEngine();
      await this.until(
        () => this.notes.length > 0 || (this.get(Path.Wanted) !== 0 && performance.now() >= this.retryAt),
      );
    }
  }

  hear(note: PathNote): void {
    this.notes.push(note);
    this.look();
  }

  look(): void {
    if (this.link.isLive()) this.waiter?.();
  }

  portChanged(port: number, up: boolean): void {
    if (port === this.port.port) this.portDown = !up;
    if (port === this.port.port && up) this.retryAt = 0;
    // A queue pair's own failure shows in its completions.
    if (this.link.isLive()) ibverbs().poll(this.link.bundle.handle);
  }

  takeVisit(): boolean {
    const before = this.seenPosted;
    this.seenPosted = this.total(Native.Posted);
    return this.seenPosted !== before || this.get(Path.Open) === 0;
  }

  evict(): void {
    this.evicted = true;
    this.look();
  }

  end(): void {
    clearInterval(this.quickTimer);
    this.stop();
    this.adapter.leave(this);
  }

  /** Returns why it failed, if it did. */
  private async open(): Promise<string | undefined> {
    // Taking places in one order of the ranks keeps full stores from waiting on each other in a circle.
    const first = leads(this.link.terms) ? undefined : await this.take();
    let admitted = false;
    this.adapter.store.admit(this, () => ((admitted = true), this.look()));
    await this.until(() => admitted);

    const arranged = this.generation === 1 ? this.arranged : undefined;
    let own: OwnEndpoint;
    try {
      own = arranged?.own ?? this.builder.create(this.generation);
    } catch (error) {
      this.tell({ failure: messageOf(error) });
      if (!first) await this.take();
      return messageOf(error);
    }
    this.tell(arranged?.own ? {} : { endpoint: own.endpoint });
    const answer = first ?? (await this.take());
    const peer = answer.endpoint ?? arranged?.peer;
    if (answer.failure !== undefined || !peer) return answer.failure ?? 'the peer sent no endpoint';

    const failure =
      (await this.agree(await this.builder.connect(own.endpoint, peer))) ??
      (await this.agree(await this.prove(own, peer)));
    if (failure !== undefined) return failure;
    this.set(Path.LocalKey, own.localKey);
    this.set(Path.RemoteKey, peer.remoteKey);
    this.set(Path.Depth, own.depth);
    new Float64Array(this.link.words.buffer)[pathWord(this.rail, Path.RemoteAddress) / 2] = peer.address;
    return undefined;
  }

  private async prove({ endpoint, localKey }: OwnEndpoint, peer: Endpoint): Promise<string | undefined> {
    const [source, target] = [endpoint.address + Region.Proof, peer.address + Region.Proof];
    const write = Float64Array.of(
      source,
      Region.Slots - Region.Proof,
      localKey,
      target,
      peer.remoteKey,
      immediate(Word.Proof, 0),
    );
    this.completedAt = performance.now();
    for (const queuePair of endpoint.numbers.keys()) {
      ibverbs().post(this.link.bundle.handle, this.rail, this.generation, queuePair, write, 1);
    }
    const cause = await this.drain();
    return cause && explainProof(endpoint, peer, cause);
  }

  /** Lends the path to the engine until either end gives it up. Returns why, if it was a failure. */
  private async serve(): Promise<string | undefined> {
    const proved = this.total(Native.Completed);
    this.set(Path.Open, this.generation);
    this.set(Path.Wanted, 0);
    this.link.pathOpened();
    await this.until(() => this.evicted || this.notes.length > 0 || this.trouble() !== undefined);

    // Whoever asked for the path gets to use it once, or a small store might never deliver anything.
    await this.briefly(() => Atomics.load(this.link.words, Word.Backlog) === 0 || this.hasFailed());
    this.set(Path.Open, 0);
    const trouble = await this.drain();
    const own = trouble && `${this.builder.name} failed: ${trouble}`;
    this.tell({ failure: own });
    if (own === undefined) await this.briefly(() => this.notes.length > 0);
    this.stop();
    const { failure: theirs } = await this.take();

    const failure = own ?? theirs;
    if (failure === undefined || this.total(Native.Completed) !== proved) this.failures = 0;
    Atomics.add(
      this.link.words,
      pathWord(this.rail, failure === undefined ? Path.Evictions : Path.Failovers),
      1,
    );
    return failure;
  }

  /** After this no write of the generation can land, and the engine knows which slices to send again. */
  private async settle(): Promise<void> {
    this.stop();
    const { words } = this.link;
    this.link.carryCredit();
    const { slots = [] } = await this.exchange({ slots: [...words.subarray(0, SLOTS)] });
    slots.slice(0, SLOTS).forEach((word, slot) => Atomics.store(words, Word.PeerSlots + slot, word));
    this.set(Path.Settled, this.generation);
  }

  stop(): void {
    this.set(Path.Open, 0);
    ibverbs().stopPath(this.link.bundle.handle, this.rail);
    this.adapter.store.remove(this);
  }

  private recordFailure(failure: string): void {
    this.builder.forgetAddress();
    this.retryAt = performance.now() + Math.min(LAST_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** this.failures++);
    this.lastFailure = failure;
    this.link.pathFailed(this.rail, failure);
  }

  /** Waits for the writes that have been posted. Returns what went wrong at this end, if anything. */
  private async drain(): Promise<string | undefined> {
    await this.briefly(() => this.hasFailed() || !this.isBusy(), Infinity);
    return this.trouble();
  }

  private hasFailed(): boolean {
    return this.trouble() !== undefined || this.notes[0]?.failure !== undefined;
  }

  /** The engine polls only during a call, so this polls for it. */
  private trouble(): string | undefined {
    if (this.isBusy()) ibverbs().poll(this.link.bundle.handle);
    const status = Atomics.load(this.link.words, nativeWord(this.rail, Native.Status));
    if (this.portDown) return 'the port went down';
    if (status !== 0) return describeStatus(status);
    const [completed, now] = [this.total(Native.Completed), performance.now()];
    if (completed !== this.seenCompleted || !this.isBusy())
      [this.seenCompleted, this.completedAt] = [completed, now];
    const { sliceTimeoutMs } = this.link.terms.settings;
    return now - this.completedAt > sliceTimeoutMs
      ? `nothing was acknowledged for ${sliceTimeoutMs} ms`
      : undefined;
  }

  private isBusy(): boolean {
    return this.total(Native.Posted) !== this.total(Native.Completed);
  }

  private total(counts: Native): number {
    const first = nativeWord(this.rail, counts);
    let total = 0;
    for (let i = 0; i < this.link.terms.settings.queuePairs; i++)
      total += Atomics.load(this.link.words, first + i);
    return total;
  }

  private get(word: Path): number {
    return Atomics.load(this.link.words, pathWord(this.rail, word));
  }

  private set(word: Path, value: number): void {
    Atomics.store(this.link.words, pathWord(this.rail, word), value);
  }

  private tell(note: PathNote): void {
    this.link.tell({ rail: this.rail, note });
  }

  private async take(): Promise<PathNote> {
    await this.until(() => this.notes.length > 0);
    return this.notes.shift()!;
  }

  private exchange(note: PathNote): Promise<PathNote> {
    this.tell(note);
    return this.take();
  }

  /** The failure of a phase at either end. */
  private async agree(failure: string | undefined): Promise<string | undefined> {
    const answer = await this.exchange({ failure });
    return failure ?? answer.failure;
  }

  private until(isReady: () => boolean): Promise<void> {
    return new Promise((resolve) => {
      this.waiter = () => {
        if (!isReady()) return;
        this.waiter = undefined;
        resolve();
      };
      this.look();
    });
  }

  /** For waits that are expected to be much shorter than the adapter's tick. */
  private async briefly(isReady: () => boolean, limitMs = GRACE_MS): Promise<void> {
    const deadline = performance.now() + limitMs;
    this.quickTimer = setInterval(() => this.look(), 1);
    await this.until(() => isReady() || performance.now() > deadline);
    clearInterval(this.quickTimer);
  }
}
