import { show } from '../api/request.js';
import type { Communicator } from '../communicator.js';
import { readBatchSize, type Weighting } from './arguments.js';
import { type Calls, runAwaited, runBlocking, type Steps } from './twins.js';

type Metrics<Name extends string> = Record<Name, number>;

function* average<Name extends string>(
  calls: Calls,
  metrics: Metrics<Name>,
  weighting?: Weighting,
): Steps<Metrics<Name>> {
  const own = typeof metrics === 'object' && metrics ? Object.entries<number>(metrics) : undefined;
  if (!own?.every(([, value]) => typeof value === 'number'))
    throw new TypeError(`metrics must be an object of numbers, such as { loss }, not ${show(metrics)}.`);
  const all = (yield calls.allgatherObject([readBatchSize(weighting), own])) as [number, typeof own][];
  const sums = new Map<string, [sum: number, samples: number]>();
  for (const [batchSize, entries] of all) {
    for (const [name, value] of entries) {
      const [sum, samples] = sums.get(name) ?? [0, 0];
      // The mean of an empty batch is NaN.
      sums.set(name, [batchSize > 0 ? sum + value * batchSize : sum, samples + batchSize]);
    }
  }
  return Object.fromEntries(
    [...sums].map(([name, [sum, samples]]) => [name, sum / samples]),
  ) as Metrics<Name>;
}

/** Each metric's mean over the ranks that have it, weighted by their batch sizes. */
export function averageMetrics<Name extends string>(
  comm: Communicator,
  metrics: Metrics<Name>,
  weighting?: Weighting,
): Promise<Metrics<Name>> {
  return runAwaited(comm, (calls) => average(calls, metrics, weighting));
}

export function averageMetricsSync<Name extends string>(
  comm: Communicator,
  metrics: Metrics<Name>,
  weighting?: Weighting,
): Metrics<Name> {
  return runBlocking(comm, (calls) => average(calls, metrics, weighting));
}
