/** Runs workloads on the job's ranks. */
import { setImmediate as nextTurn } from 'node:timers/promises';

import { type Fault, messageOf, RingwireError, toFault } from '../../lib/errors.js';
import { type Communicator, init } from '../../lib/index.js';
import { moveToNode } from './numa.js';
import { OPERATIONS } from './operations.js';
import type { Result } from './results.js';
import type { Screen } from './screen.js';
import { extentsOf, sweep } from './sweep.js';
import { formatHeading, formatRow } from './table.js';
import { refuse, type Variant, type Workload } from './workload.js';

/** An error that every rank throws, so that rank 0 alone need report it. */
export class SharedError extends RingwireError {}

/** Runs `step` on every rank. If it throws on any, the first one's error is thrown on all. */
export async function together<T>(world: Communicator, step: () => T | Promise<T>): Promise<T> {
  let [value, fault]: [T | undefined, Fault | undefined] = [undefined, undefined];
  try {
    value = await step();
  } catch (error) {
    fault = toFault(error, 'ERR_CONFIG', 'The benchmark cannot run');
  }
  const first = (await world.allgatherObject(fault)).find(Boolean);
  if (first) throw new SharedError(first.code, first.message, first.ranks);
  return value as T;
}

export function checkFits({ name, ranks, variants }: Workload, worldSize: number): void {
  const size = ranks?.length ?? worldSize;
  const prefix = name === undefined ? '' : `Job ${name}: `;
  for (const { operation, root } of variants) {
    if (OPERATIONS[operation].paired && size < 2) refuse(`${prefix}${operation} needs two ranks or more.`);
    if (typeof root === 'number' && root >= size)
      refuse(`${prefix}--root must be below ${size}, not ${root}.`);
  }
}

/** Neighbours in the list run at once for as long as they share no rank. */
export function wavesOf(workloads: readonly Workload[]): Workload[][] {
  const waves: Workload[][] = [];
  let busy: Set<number> | undefined;
  for (const workload of workloads) {
    const { ranks } = workload;
    if (busy && ranks?.every((rank) => !busy?.has(rank))) {
      waves.at(-1)?.push(workload);
      for (const rank of ranks) busy.add(rank);
    } else {
      waves.push([workload]);
      busy = ranks && new Set(ranks);
    }
  }
  return waves;
}

export class Session {
  /** In the order printed. Whole on rank 0, even after a failure. */
  readonly results: Result[] = [];
  private readonly missing = new Set<Variant['transport']>();

  constructor(
    private readonly world: Communicator,
    private readonly screen: Screen,
  ) {}

  async run(workloads: readonly Workload[]): Promise<void> {
    for (const workload of workloads) if (workload.lines) await this.rehearse(workload);
    const steps = wavesOf(workloads).flatMap((wave) =>
      Array.from({ length: Math.max(...wave.map(({ variants }) => variants.length)) }, (_, index) =>
        wave.filter(({ variants }) => index < variants.length).map((workload) => ({ workload, index })),
      ),
    );
    for (const [done, step] of steps.entries())
      await this.runAtOnce(step, (fraction, label) =>
        this.screen.progress((done + fraction) / steps.length, label),
      );
  }

  /** So that a file's last job does not fail, for want of a transport or a node, after the others have run. */
  private async rehearse(workload: Workload): Promise<void> {
    const comm = await together(this.world, () =>
      this.open(workload, workload.variants[0]).catch((error: unknown) =>
        refuse(`${workload.lines?.transport}: ${messageOf(error)}`),
      ),
    );
    await comm?.close();
    await together(
      this.world,
      () => (workload.ranks?.includes(this.world.rank) ?? true) && moveToNode(workload)(),
    );
  }

  /** Null on the ranks that take no part, and for one transport of several that the job does not have. */
  private async open(workload: Workload, { transport, algorithm }: Variant): Promise<Communicator | null> {
    if (this.missing.has(transport)) return null;
    let all: Communicator;
    try {
      all = await init({
        transport,
        algorithm,
      });
    } catch (error) {
      const optional = workload.variants.some((other) => other.transport !== transport);
      if (!(optional && error instanceof RingwireError && error.code === 'ERR_CONFIG')) throw error;
      this.missing.add(transport);
      this.screen.print(`#\n# Left out: ${error.message}`);
      return null;
    }
    if (!workload.ranks) return all;
    const key = workload.ranks.indexOf(all.rank);
    const part = await all.split(key < 0 ? null : 0, key);
    await all.close();
    return part;
  }

  private async runAtOnce(
    step: readonly { workload: Workload; index: number }[],
    progress: (fraction: number, label: string) => void,
  ): Promise<void> {
    let own: { comm: Communicator; workload: Workload; variant: Variant } | undefined;
    for (const { workload, index } of step) {
      const variant = workload.variants[index];
      const comm = await this.open(workload, variant);
      if (comm) own = { comm, workload, variant };
    }
    await this.world.barrier();

    const unprinted: Result[][] = [];
    if (own) {
      const { comm, workload, variant } = own;
      const moveBack = moveToNode(workload);
      const extents = extentsOf(variant, workload, comm.size);
      let done = 0;
      const showNext = (): void =>
        progress(
          done / extents.length,
          `${workload.name ?? variant.operation}, ${extents[done].bytes} bytes`,
        );
      showNext();
      for await (const row of sweep(comm, variant, workload)) {
        if (!workload.ranks) this.add(row, done === 0);
        else if (comm.rank === 0) unprinted.push(row);
        if (++done < extents.length) showNext();
        // Signals are handled only between turns.
        await nextTurn();
      }
      moveBack();
      await comm.close();
    }
    const tables = await this.world.allgatherObject(unprinted);
    for (const { workload } of step)
      if (workload.ranks) tables[workload.ranks[0]].forEach((row, index) => this.add(row, index === 0));
  }

  private add(row: Result[], first: boolean): void {
    if (first) this.screen.print(formatHeading(row));
    this.screen.print(formatRow(row));
    this.results.push(...row);
  }
}
