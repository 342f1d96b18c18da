import { errnoOf, messageOf } from '../../errors.js';
import { native, type Watcher } from '../../native/core.js';
import { ibverbs, type NativeBundle } from '../../native/verbs.js';
import { Connection } from '../../net/connection.js';
import type { LinkTerms } from '../link.js';
import type { RailPair } from './endpoint.js';
import { warnOnce } from './explain.js';
import { Ending, Region, Word } from './layout.js';
import { type ArrangedPath, PathKeeper, type PathNote } from './path-keeper.js';

type Message = { rail: number; note: PathNote } | { credit: number } | { ended: string };

/** What the engine's thread gets. The descriptors belong to the bundle. */
export interface HeldLink {
  readonly bundle: NativeBundle;
  readonly rails: readonly RailPair[];
  readonly engineBell: number;
  readonly keeperBell: number;
}

/**
 * A verbs link's half on the control thread. It does all the talking on the link's socket, so paths fail over,
 * close and reopen whether or not either rank is in a call. It ends when the engine's half closes.
 */
export class LinkKeeper {
  readonly words: Int32Array;
  private readonly connection: Connection;
  private readonly watcher: Watcher;
  private readonly engineBell: number;
  private readonly keeperBell: number;
  private readonly paths: PathKeeper[] = [];
  /** Until the first path opens. */
  private opening: { resolve(held: HeldLink): void; reject(error: Error): void } | undefined;
  private carriedCredit = 0;
  private ended = false;

  /** Takes over the bundle's handle, unless this throws. */
  constructor(
    readonly bundle: NativeBundle,
    private readonly rails: readonly RailPair[],
    readonly terms: LinkTerms,
    { fd, unix }: Connection,
  ) {
    this.words = new Int32Array(native.view(bundle.address, Region.Slots));
    this.engineBell = ibverbs().addBell(bundle.handle);
    this.keeperBell = ibverbs().addBell(bundle.handle);
    this.connection = new Connection(ibverbs().addSocket(bundle.handle, fd), unix);
    this.watcher = new native.Watcher(this.keeperBell, () => this.answerEngine());
  }

  /** Resolves when one path has been proved, and rejects when all have failed. */
  start(arranged: readonly (ArrangedPath | undefined)[]): Promise<HeldLink> {
    return new Promise((resolve, reject) => {
      this.opening = { resolve, reject };
      this.watcher.expect(true, false);
      this.work(arranged).catch((error: unknown) => {
        const closed = ['EPIPE', 'ECONNRESET'].includes(errnoOf(error) ?? '');
        // Its last notes may open the link, with slices in it, and are acted on first.
        if (closed) setImmediate(() => this.end(Ending.PeerClosed, 'the peer closed it'));
        else this.fail(messageOf(error));
      });
    });
  }

  /** Once it is not, its memory may be gone. */
  isLive(): boolean {
    if (!this.ended && Atomics.load(this.words, Word.Closed) !== 0) this.end(Ending.Failed, 'it was closed');
    return !this.ended;
  }

  tell(message: Message): void {
    // The reader hears of a broken socket too.
    this.connection.send(message).catch(() => undefined);
  }

  wakeEngine(): void {
    native.ringBell(this.engineBell);
  }

  /** Sends the latest credit over the socket, for when no path can be trusted to have delivered it. */
  carryCredit(): void {
    const credit = Atomics.load(this.words, Word.OwnCredit);
    if (credit !== this.carriedCredit) this.tell({ credit: (this.carriedCredit = credit) });
  }

  pathOpened(): void {
    const { bundle, rails, engineBell, keeperBell } = this;
    this.opening?.resolve({
      bundle: { ...bundle, handle: ibverbs().share(bundle.handle) },
      rails,
      engineBell,
      keeperBell,
    });
    this.opening = undefined;
    this.wakeEngine();
  }

  pathFailed(rail: number, failure: string): void {
    const retries = this.opening ? 0 : this.terms.settings.linkRetries;
    if (this.paths.every(({ failures }) => failures > retries)) {
      const causes = [...new Set(this.paths.map(({ lastFailure }) => lastFailure))].join('; ');
      this.fail(this.opening ? causes : `no rail works after ${retries} retries (linkRetries): ${causes}`);
    } else {
      const { device } = this.rails[rail].own;
      warnOnce(`${failure}. Its slices will go on another rail, or on this one once it works.`, device);
    }
  }

  private async work(arranged: readonly (ArrangedPath | undefined)[]): Promise<void> {
    for (const [rail, { own }] of this.rails.entries())
      this.paths.push(new PathKeeper(this, rail, own, arranged[rail]));
    await Promise.race([this.listen(), ...this.paths.map((path) => path.run())]);
  }

  private async listen(): Promise<void> {
    for (;;) {
      const message = await this.connection.receive<Message>();
      if (!this.isLive()) return;
      if ('ended' in message) return this.end(Ending.Failed, message.ended);
      if ('note' in message) this.paths[message.rail].hear(message.note);
      else {
        Atomics.store(this.words, Word.CarriedCredit, message.credit);
        this.wakeEngine();
      }
    }
  }

  private answerEngine(): void {
    if (!this.isLive()) return;
    ibverbs().silenceBell(this.keeperBell);
    this.watcher.expect(true, false);
    if (Atomics.exchange(this.words, Word.CreditStranded, 0) !== 0) this.carryCredit();
    for (const path of this.paths) path.look();
  }

  private fail(reason: string): void {
    if (this.ended) return;
    this.tell({ ended: reason });
    this.end(Ending.Failed, reason);
  }

  private end(ending: Ending, reason: string): void {
    if (this.ended) return;
    this.ended = true;
    for (const path of this.paths) path.stop();
    const text = Buffer.from(this.words.buffer, Region.Reason, Region.OwnLandings - Region.Reason);
    this.words[Word.ReasonBytes] = text.write(reason);
    Atomics.store(this.words, Word.Ended, ending);
    this.wakeEngine();
    this.watcher.close();
    this.opening?.reject(new Error(reason));
    // A later turn of the loop, when the last message has left and no path is still running.
    setImmediate(() => {
      for (const path of this.paths) path.end();
      this.connection.detach();
      ibverbs().release(this.bundle.handle);
    });
  }
}
