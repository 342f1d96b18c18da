import { type Card, ranksPerCoreOf } from './bootstrap/card.js';
import type { ControlClient } from './control/client.js';
import { chooseSlotBytes, type GroupSpec, layoutOf } from './group-spec.js';
import { Heap } from './heap.js';
import { type OpenRunner, type Runner, startInlineEngine } from './runner.js';
import type { Settings } from './settings.js';
import type { Recorder } from './trace/recorder.js';
import type { Prearranged } from './transports/link.js';
import { rowsFor } from './tuning.js';

/** What a process's communicators share. It lasts until the process ends, so that `init()` can be called again. */
export class Job {
  readonly heap = new Heap();
  /** Links that the bootstrap has arranged for the first communicator, by peer. */
  readonly prearranged = new Map<number, Prearranged>();
  /** The cards of members that came after the founders, and on such a member of all that it has met. */
  readonly laterCards = new Map<number, Card>();
  private open!: OpenRunner;
  private recorder: Recorder | undefined;

  /** `cards` are the founders', by member; a process that joins later has none. A world of one has no control thread. */
  constructor(
    readonly member: number,
    readonly cards: readonly Card[],
    readonly control: ControlClient | undefined,
  ) {
    if (control)
      process.once('exit', (status) => control.leave(status ? `it exited with status ${status}` : undefined));
  }

  /** Once, before the first communicator. */
  async startEngine({ progress }: Settings): Promise<this> {
    const line = this.control?.engineLine;
    if (progress === 'inline') this.open = startInlineEngine(line);
    else this.open = await (await import('./thread/runner.js')).startThreadedEngine(line, this.heap);
    return this;
  }

  async openTrace(path: string): Promise<Recorder> {
    const { Recorder } = await import('./trace/recorder.js');
    this.recorder ??= await new Recorder(path, this.member, this.cards).open(this.control);
    this.recorder.checkPath(path);
    return this.recorder;
  }

  specify(id: string, members: readonly number[], settings: Settings, firstCall = 1): GroupSpec {
    const cards = members.map((member) => this.laterCards.get(member) ?? this.cards[member]);
    return {
      id,
      rank: members.indexOf(this.member),
      members,
      cards,
      settings,
      slotBytes: chooseSlotBytes(settings, cards),
      ranksPerCore: ranksPerCoreOf(cards),
      tuned: settings.tuning && rowsFor(settings.tuning, layoutOf(settings, cards)),
      firstCall,
      heapFile: this.heap.file,
      heapBounds: this.heap.bounds,
    };
  }

  openRunner(spec: GroupSpec): Runner {
    const prearranged = new Map(this.prearranged);
    this.prearranged.clear();
    const runner = this.open(spec, prearranged);
    return spec.settings.trace && this.recorder ? this.recorder.wrap(runner, spec) : runner;
  }

  async drained(group: string): Promise<void> {
    await this.control?.ask('drained', group);
  }
}
