/** `--tune`: at each size, races the algorithms, and then slice sizes for the best of them. */
import type { Collective } from '../../lib/algorithms/plan.js';
import { ALGORITHMS, type AlgorithmName } from '../../lib/algorithms/select.js';
import { type Communicator, init } from '../../lib/index.js';
import { layoutOfJob } from '../../lib/init.js';
import {
  createTuning,
  describeLayout,
  type TunedLayout,
  type TunedRow,
  type Tuning,
} from '../../lib/tuning.js';
import { OPERATIONS } from './operations.js';
import type { Screen } from './screen.js';
import { extentsOf } from './sweep.js';
import { gatherNumbers, Stopwatch } from './timing.js';
import { Arena, isRegistered, Trial } from './trial.js';
import { objectionTo, refuse, type Variant, type Workload } from './workload.js';

/** A machine's speed drifts, so candidates take turns, and each is judged by its median. */
const HEATS = 5;
const FIRST_WARM_UP_MS = 100;
/** A row has to beat the built-in choice by more than noise would. */
const FINAL = { heats: 9, wins: 8, gain: 1.03 };
const SLICE_DIVISORS = [2, 4, 8];
/** An algorithm this far behind at such a size is one for small messages, and may need scratch for every rank's array. */
const HOPELESS = { bytes: 64 * 1024, factor: 3 };

export type Choice = Pick<TunedRow, 'algorithm' | 'sliceBytes'>;

interface Lap {
  /** Undefined for the built-in choice. */
  readonly choice: Choice | undefined;
  readonly times: readonly number[];
  readonly ms: number;
}

/** Each winner holds from halfway (by ratio) to the size before until halfway to the next, or twice the last. */
export function rowsOf(
  collective: Collective,
  winners: readonly { bytes: number; choice?: Choice }[],
): TunedRow[] {
  const rows: TunedRow[] = [];
  let minBytes = Math.floor(winners[0].bytes / 2);
  for (const [index, { bytes, choice }] of winners.entries()) {
    const maxBytes = Math.floor(Math.sqrt(bytes * (winners[index + 1]?.bytes ?? 4 * bytes)));
    const before = winners[index - 1]?.choice;
    const continues = before?.algorithm === choice?.algorithm && before?.sliceBytes === choice?.sliceBytes;
    if (choice)
      rows.push(continues ? { ...rows.pop()!, maxBytes } : { collective, minBytes, maxBytes, ...choice });
    minBytes = maxBytes + 1;
  }
  return rows;
}

class Tuner {
  /** A choice is measured as it will be used: as the one row of a communicator's tuning. */
  private readonly comms = new Map<string | undefined, Communicator>();
  private readonly extents: { count: number; bytes: number }[];
  private readonly arena: Arena;

  constructor(
    private readonly world: Communicator,
    private readonly layout: TunedLayout,
    private readonly collective: Collective,
    private readonly variant: Variant,
    private readonly workload: Workload,
  ) {
    this.extents = extentsOf(variant, workload, world.size);
    const largest = Math.max(...workload.sizes);
    this.arena = Arena.for(world, isRegistered(variant, workload), largest, workload.startOffset);
  }

  async tune(screen: Screen, progress: (fraction: number, label: string) => void): Promise<TunedRow[]> {
    const { collective, variant, extents } = this;
    const { slotBytes } = this.layout;
    let algorithms = (Object.keys(ALGORITHMS[collective]) as AlgorithmName[]).filter(
      (algorithm) => objectionTo({ ...variant, algorithm }, this.world.settings.reproducible) === undefined,
    );
    const winners = [];
    for (const [index, { count, bytes }] of extents.entries()) {
      progress(index / extents.length, `${variant.operation}, ${bytes} bytes`);
      const field = await this.race(
        count,
        algorithms.map((algorithm) => ({ algorithm, sliceBytes: slotBytes })),
      );
      if (bytes >= HOPELESS.bytes)
        algorithms = field
          .filter(({ ms }) => ms < HOPELESS.factor * field[0].ms)
          .map(({ choice }) => choice!.algorithm);

      const { algorithm } = field[0].choice!;
      const smaller = SLICE_DIVISORS.map((divisor) => slotBytes / divisor).filter(
        (slice) => slice % 8 === 0 && slice < bytes,
      );
      const sliced =
        smaller.length > 0
          ? await this.race(
              count,
              [slotBytes, ...smaller].map((sliceBytes) => ({ algorithm, sliceBytes })),
            )
          : field;
      // The best of many has had luck, so it meets the built-in choice afresh.
      const final = await this.race(count, [undefined, sliced[0].choice], FINAL.heats);
      const [builtIn, challenger] = final[0].choice ? final.toReversed() : final;
      const wins = challenger.times.filter((time, heat) => time * FINAL.gain < builtIn.times[heat]).length;
      const { choice, ms } = wins >= FINAL.wins ? challenger : builtIn;
      winners.push({ bytes, choice });
      const times = [builtIn.ms, ms].map((time) => (time * 1000).toFixed(3));
      screen.print(
        formatLine(
          variant.operation,
          bytes,
          ...times,
          choice?.algorithm ?? '(built in)',
          choice?.sliceBytes ?? '',
        ),
      );
    }
    for (const comm of this.comms.values()) await comm.close();
    return rowsOf(collective, winners);
  }

  /** Fastest first, and the same on every rank. */
  private async race(count: number, choices: readonly (Choice | undefined)[], heats = HEATS): Promise<Lap[]> {
    const { variant, workload } = this;
    const placement = OPERATIONS[variant.operation].inPlace ? workload.placements.at(-1)! : 'out';
    const heat = { calls: workload.budget.calls, ms: workload.budget.ms && workload.budget.ms / HEATS };
    const runners = [];
    for (const choice of choices) {
      const known = this.comms.has(JSON.stringify(choice));
      const trial = new Trial(await this.commFor(choice), variant, count, placement, workload, this.arena);
      const stopwatch = new Stopwatch(trial);
      const { warmUpCalls: calls } = workload;
      await stopwatch.warmUp(calls !== undefined ? { calls } : known ? heat : { ms: FIRST_WARM_UP_MS });
      runners.push({ choice, trial, stopwatch, times: [] as number[] });
    }
    for (let round = 0; round < heats; round++)
      for (const { stopwatch, times } of runners) times.push((await stopwatch.measure(heat)).meanMs);
    for (const { choice, trial } of workload.checks > 0 ? runners : []) {
      if (gatherNumbers(this.world, await trial.check()).some((wrong) => wrong > 0))
        refuse(
          `The ${choice?.algorithm ?? 'built-in'} ${variant.operation} of ${count} elements gave a wrong result.`,
        );
    }
    const laps = runners.map(({ choice, times }) => ({
      choice,
      times,
      ms: times.toSorted((a, b) => a - b)[heats >> 1],
    }));
    return laps.sort((a, b) => a.ms - b.ms);
  }

  private async commFor(choice: Choice | undefined): Promise<Communicator> {
    const key = JSON.stringify(choice);
    if (!this.comms.has(key)) {
      const rows = choice
        ? [{ collective: this.collective, minBytes: 0, maxBytes: Number.MAX_SAFE_INTEGER, ...choice }]
        : [];
      const tuning = createTuning('a candidate', this.layout, rows);
      this.comms.set(key, await init({ transport: this.variant.transport, tuning }));
    }
    return this.comms.get(key)!;
  }
}

function formatLine(...cells: (string | number)[]): string {
  return cells
    .map((cell, column) => String(cell).padStart([16, 11, 14, 12, 19, 9][column]))
    .join('')
    .trimEnd();
}

export async function tune(
  world: Communicator,
  workload: Workload,
  file: string,
  screen: Screen,
): Promise<Tuning> {
  const layout = await layoutOfJob(world.settings);
  screen.print(`# Tuning for ${describeLayout(layout)}\n#`);
  screen.print(
    `#${formatLine('collective', 'size (B)', 'built in (us)', 'tuned (us)', 'algorithm', 'slice').slice(1)}`,
  );
  const rows = [];
  const { variants } = workload;
  for (const [index, variant] of variants.entries()) {
    const tuner = new Tuner(world, layout, OPERATIONS[variant.operation].collective!, variant, workload);
    rows.push(
      ...(await tuner.tune(screen, (fraction, label) =>
        screen.progress((index + fraction) / variants.length, label),
      )),
    );
  }
  return createTuning(file, layout, rows);
}
