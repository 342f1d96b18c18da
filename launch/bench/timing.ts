/**
 * Calls are made back to back. A sample is as many of them as last SAMPLE_MS, so that reading the clock
 * (some 40 ns) does not count. A round is a run of samples after a barrier; between rounds, ranks agree whether to go on.
 */
import { createHistogram } from 'node:perf_hooks';

import type { Communicator } from '../../lib/index.js';
import type { Trial } from './trial.js';
import type { Budget } from './workload.js';

const SAMPLE_MS = 0.01;
const ROUND_MS = 50;
const MAX_ROUND_SAMPLES = 2 ** 16;
const PICOSECONDS_PER_MS = 1e9;

/** Of one call. Each is the worst of the ranks' own. */
export interface Timing {
  readonly calls: number;
  readonly callsPerSample: number;
  readonly meanMs: number;
  readonly p50Ms: number;
  readonly p90Ms: number;
  readonly p99Ms: number;
  readonly maxMs: number;
  readonly slowestRank: number;
}

/** Every rank's value, by rank. Unlike a reduction, this works under any forced algorithm. */
export function gatherNumbers(comm: Communicator, value: number): Float64Array {
  return comm.allgatherSync(Float64Array.of(value));
}

function largest(values: Float64Array): number {
  return values.reduce((a, b) => Math.max(a, b));
}

export class Stopwatch {
  private next = 0;
  /** What a call took in the latest round, and in the best one. The same on every rank. */
  private callMs = ROUND_MS;
  private bestCallMs = ROUND_MS;

  constructor(private readonly trial: Trial) {}

  /** Makes calls until the budget is used up, in rounds that grow, and learns how long one takes. */
  async warmUp({ calls = Infinity, ms = Infinity }: Budget): Promise<void> {
    for (let made = 0, spent = 0, round = 1; made < calls && spent < ms; made += round) {
      const fitting = Math.ceil(Math.min(ROUND_MS, ms - spent) / this.callMs);
      round = Math.min(2 * round, calls - made, fitting);
      const perSample = Math.min(round, this.callsPerSample());
      spent += await this.round(new Float64Array(Math.ceil(round / perSample)), perSample, round);
    }
  }

  async measure({ calls = Infinity, ms = Infinity }: Budget): Promise<Timing> {
    const histogram = createHistogram();
    let [made, spent, ownMs, callsPerSample] = [0, 0, 0, 0];
    while (made < calls && spent < ms) {
      callsPerSample = Math.min(calls, this.callsPerSample());
      const fitting = Math.ceil(Math.min(ROUND_MS, ms - spent) / this.callMs / callsPerSample);
      const round = Math.min(calls - made, Math.min(fitting, MAX_ROUND_SAMPLES) * callsPerSample);
      const samples = new Float64Array(Math.ceil(round / callsPerSample));
      spent += await this.round(samples, callsPerSample, round);
      for (const [index, sample] of samples.entries()) {
        const callsInSample = Math.min(callsPerSample, round - index * callsPerSample);
        histogram.record(Math.max(1, Math.round((sample / callsInSample) * PICOSECONDS_PER_MS)));
        ownMs += sample;
      }
      made += round;
    }
    const { comm } = this.trial;
    const means = gatherNumbers(comm, ownMs / made);
    const [p50Ms, p90Ms, p99Ms, maxMs] = [50, 90, 99, 100].map((percent) =>
      largest(gatherNumbers(comm, histogram.percentile(percent) / PICOSECONDS_PER_MS)),
    );
    const meanMs = largest(means);
    return {
      calls: made,
      callsPerSample,
      meanMs,
      p50Ms,
      p90Ms,
      p99Ms,
      maxMs,
      slowestRank: means.indexOf(meanMs),
    };
  }

  private callsPerSample(): number {
    return this.trial.refill ? 1 : Math.ceil(SAMPLE_MS / this.bestCallMs);
  }

  /** Returns how long the slowest rank took, refilling included. */
  private async round(samples: Float64Array, perSample: number, calls: number): Promise<number> {
    const { comm, awaited, refill } = this.trial;
    comm.barrierSync();
    const start = performance.now();
    for (let sample = 0, last = start; sample < samples.length; sample++) {
      if (refill) {
        refill(this.next);
        comm.barrierSync();
        last = performance.now();
      }
      const count = Math.min(perSample, calls - sample * perSample);
      if (awaited) await this.repeatAwaited(count);
      else this.repeat(count);
      const now = performance.now();
      samples[sample] = now - last;
      last = now;
    }
    const ms = largest(gatherNumbers(comm, performance.now() - start));
    this.callMs = Math.max(ms / calls, 1e-6);
    this.bestCallMs = Math.min(this.bestCallMs, this.callMs);
    return ms;
  }

  private repeat(count: number): void {
    const { calls } = this.trial;
    for (let i = 0; i < count; i++) {
      calls[this.next]();
      if (++this.next === calls.length) this.next = 0;
    }
  }

  private async repeatAwaited(count: number): Promise<void> {
    const { calls } = this.trial;
    for (let i = 0; i < count; i++) {
      await calls[this.next]();
      if (++this.next === calls.length) this.next = 0;
    }
  }
}
