/** Which links to measure, and which of them are slow. Pure. */
import type { TransportName } from '../../lib/settings.js';
import { type Problem, warning } from './problem.js';

export type Pair = readonly [number, number];

export interface LinkReport {
  readonly ranks: Pair;
  readonly hosts: readonly [string, string];
  readonly withinHost: boolean;
  readonly transport: TransportName;
  /** One way: half the quickest round trip. */
  readonly latencyUs: number;
  /** From the first rank to the second, and back. */
  readonly bytesPerSecond: Pair;
}

/** How many times worse than the job's good links a link is before it counts as slow. */
const SLOW_BANDWIDTH = 3;
const SLOW_LATENCY = 10;

/**
 * Every host meets its two neighbours, and one far from it, which is likely to be behind other switches. In each of
 * the four rounds a host is in at most one pair, so a round's pairs run at once and the time does not grow.
 */
export function scheduleRounds(leaders: readonly number[]): Pair[][] {
  const { length } = leaders;
  const half = Math.floor(length / 2);
  const neighbours = (parity: number): Pair[] =>
    leaders
      .slice(1)
      .map((next, i): Pair => [leaders[i], next])
      .filter((_, i) => i % 2 === parity);
  return [
    neighbours(0),
    neighbours(1),
    length > 2 ? [[leaders[0], leaders[length - 1]]] : [],
    half > 1 ? leaders.slice(0, half).map((leader, i): Pair => [leader, leaders[i + half]]) : [],
  ];
}

export function formatRate(bytesPerSecond: number): string {
  const [amount, unit] =
    bytesPerSecond < 1e9 ? [bytesPerSecond / 1e6, 'MB/s'] : [bytesPerSecond / 1e9, 'GB/s'];
  return `${Number(amount.toPrecision(3))} ${unit}`;
}

/** The upper quartile, since one bad host can spoil most links of a small job. */
function typicalGood(values: number[], better: (a: number, b: number) => number): number {
  return values.sort(better)[Math.floor((values.length - 1) / 4)];
}

/** Why each slow link between hosts is slow, beside the others of its transport. */
export function findSlowLinks(links: readonly LinkReport[]): Map<LinkReport, string> {
  const slow = new Map<LinkReport, string>();
  for (const transport of new Set(links.map((link) => link.transport))) {
    const peers = links.filter((link) => link.transport === transport && !link.withinHost);
    const rate = typicalGood(
      peers.flatMap((link) => link.bytesPerSecond),
      (a, b) => b - a,
    );
    const latency = typicalGood(
      peers.map((link) => link.latencyUs),
      (a, b) => a - b,
    );
    for (const link of peers) {
      const worst = Math.min(...link.bytesPerSecond);
      const from = link.hosts[link.bytesPerSecond.indexOf(worst)];
      if (worst * SLOW_BANDWIDTH < rate)
        slow.set(link, `${formatRate(worst)} from ${from}, where good links carry ${formatRate(rate)}`);
      else if (link.latencyUs > latency * SLOW_LATENCY)
        slow.set(link, `a latency of ${link.latencyUs} us, where good links have ${latency} us`);
    }
  }
  return slow;
}

export function linkProblems(links: readonly LinkReport[], slow: ReadonlyMap<LinkReport, string>): Problem[] {
  const between = links.filter((link) => !link.withinHost);
  const tallies = new Map<number, { host: string; links: number; slow: number }>();
  for (const link of between) {
    for (const [end, rank] of link.ranks.entries()) {
      const tally = tallies.get(rank) ?? { host: link.hosts[end], links: 0, slow: 0 };
      tallies.set(rank, { ...tally, links: tally.links + 1, slow: tally.slow + Number(slow.has(link)) });
    }
  }
  const problems = [...slow].map(([{ ranks, hosts, transport }, why]) => {
    const suspects = ranks
      .map((rank) => tallies.get(rank)!)
      .filter((end) => end.links > 1 && end.slow === end.links);
    const fix =
      suspects.length === 1
        ? `Every link of ${suspects[0].host} is slow: check its adapter, cable, switch port and load, or leave it out of the job.`
        : `Check the switches between them, both ports' error counters, and the setting ${transport === 'tcp' ? 'interfaces' : 'devices'}.`;
    return warning(`The ${transport} link between ${hosts[0]} and ${hosts[1]} is slow: ${why}.`, fix);
  });
  const overTcp = between.filter((link) => link.transport === 'tcp').length;
  if (overTcp > 0 && overTcp < between.length) {
    const what = `${overTcp} of ${between.length} links between hosts use TCP instead of verbs, and hold up the rest.`;
    problems.push(
      warning(what, 'Give every host a working RDMA port, or leave those without one out of the job.'),
    );
  }
  return problems;
}
