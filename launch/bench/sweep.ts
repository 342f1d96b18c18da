import { handles } from '../../lib/algorithms/catalogue.js';
import type { Communicator } from '../../lib/index.js';
import { OPERATIONS } from './operations.js';
import type { Result } from './results.js';
import { gatherNumbers, Stopwatch } from './timing.js';
import { Arena, extentOf, isRegistered, Trial } from './trial.js';
import type { Budget, Placement, Variant, Workload } from './workload.js';

/** The first row also has to get the code compiled. */
const FIRST_WARM_UP_MS = 250;
const WARM_UP_MS = 25;

/** The sizes that differ, once they are cut to whole elements. */
export function extentsOf(
  variant: Variant,
  { sizes }: Workload,
  ranks: number,
): ReturnType<typeof extentOf>[] {
  const extents = sizes.map((size) => extentOf(variant, size, ranks));
  return [...new Map(extents.map((extent) => [extent.count, extent])).values()];
}

export function placementsOf(variant: Variant, { placements }: Workload): readonly Placement[] {
  return OPERATIONS[variant.operation].inPlace ? placements : ['out'];
}

function budgetOf({ budget, total }: Workload, bytes: number, rows: number): Budget {
  if (!total) return budget;
  return {
    calls: total.bytes && Math.ceil(total.bytes / rows / Math.max(bytes, 1)),
    ms: total.ms && total.ms / rows,
  };
}

/** The same on every rank. */
function transportsOf(comm: Communicator): string {
  const peers = [...Array(comm.size).keys()].filter((peer) => peer !== comm.rank);
  const own = [...new Set(peers.map((peer) => comm.transportTo(peer)))];
  return [...new Set(comm.allgatherObjectSync(own).flat())].sort().join('+') || 'none';
}

const rounded = (value: number): number => Number(value.toPrecision(5));

/** Measures and checks one variant. Yields each size's results, one for each placement. */
export async function* sweep(
  comm: Communicator,
  variant: Variant,
  workload: Workload,
): AsyncGenerator<Result[]> {
  const { collective, busFactor, legs = 1 } = OPERATIONS[variant.operation];
  const extents = extentsOf(variant, workload, comm.size);
  const placements = placementsOf(variant, workload);
  const registered = isRegistered(variant, workload);
  const largest = Math.max(...extents.map(({ bytes }) => bytes));
  const arena = Arena.for(comm, registered, largest, workload.startOffset);
  const transport = transportsOf(comm);
  const { algorithm: forced } = comm.settings;
  const algorithm = collective && (forced && handles(collective, forced, false) ? forced : 'auto');
  const microseconds = (ms: number): number => rounded((ms * 1000) / legs);

  for (const [index, { count, bytes }] of extents.entries()) {
    const results: Result[] = [];
    for (const placement of placements) {
      const trial = new Trial(comm, variant, count, placement, workload, arena);
      const stopwatch = new Stopwatch(trial);
      const { warmUpCalls: calls, checks } = workload;
      await stopwatch.warmUp(calls === undefined ? { ms: index ? WARM_UP_MS : FIRST_WARM_UP_MS } : { calls });
      const timing = await stopwatch.measure(budgetOf(workload, bytes, extents.length * placements.length));
      // After the timing, so that it is the compiled code that is checked.
      let wrong = 0;
      for (let check = 0; check < checks; check++) wrong += await trial.check();
      const algbw = (bytes * legs) / timing.meanMs / 1e6;
      results.push({
        job: workload.name ?? null,
        collective: variant.operation,
        ranks: comm.size,
        transport,
        api: variant.api,
        memory: registered ? 'alloc' : 'plain',
        algorithm: algorithm ?? null,
        type: variant.operation === 'barrier' ? null : variant.type,
        op: variant.op ?? null,
        root: variant.root ?? null,
        placement,
        bytes,
        count,
        calls: timing.calls,
        callsPerSample: timing.callsPerSample,
        timeUs: microseconds(timing.meanMs),
        p50Us: microseconds(timing.p50Ms),
        p90Us: microseconds(timing.p90Ms),
        p99Us: microseconds(timing.p99Ms),
        maxUs: microseconds(timing.maxMs),
        slowestRank: workload.ranks?.[timing.slowestRank] ?? timing.slowestRank,
        slowestHost: comm.hostOf(timing.slowestRank),
        algbwGBps: rounded(algbw),
        busbwGBps: rounded(algbw * (busFactor?.(comm.size) ?? 1)),
        wrong: checks > 0 ? gatherNumbers(comm, wrong).reduce((a, b) => a + b) : null,
      });
    }
    yield results;
  }
}
