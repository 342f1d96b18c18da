import { Chunks } from './chunks.js';
import { fold } from './fold.js';
import { NOBODY, type Plan, type Problem, type Step } from './plan.js';
import { planOf, receive, receiveCopySend, send } from './steps.js';
import { wrap } from './topology.js';

/**
 * A ring allreduce whose members are hosts. The array is cut into as many columns as the smallest host has
 * ranks, and a host's c-th rank carries column c round the ring. At each hop it first folds in its own
 * host's values, or afterwards hands its host the result, so all of it is one pipelined stage.
 * Cost, for h hosts: 2(h - 1) network steps, 2n(h - 1)/h sent over the network per host.
 */
export function hierarchicalAllreduce({ rank, topology, count }: Problem): Plan {
  const { hosts, hostOf, size } = topology;
  const host = hostOf[rank];
  const columns = hosts.reduce((fewest, ranks) => Math.min(fewest, ranks.length), size);
  const chunks = Chunks.split(count, columns * hosts.length);
  const neighbours = hosts[host].filter((other) => other !== rank);
  const carriers = hosts[host].slice(0, columns);
  const column = carriers.indexOf(rank);
  const carrierOn = (distance: number): number => hosts[wrap(host + distance, hosts.length)][column];
  const finishingHop = hosts.length - 1;
  const lastHop = 2 * finishingHop;

  const steps: Step[] = [];
  for (let hop = 0; hop <= lastHop; hop++) {
    const firstChunk = wrap(host - hop, hosts.length) * columns;
    const withOtherCarriers = (move: (carrier: number, chunk: number) => Step): void => {
      for (const [index, carrier] of carriers.entries()) {
        if (carrier !== rank) steps.push(move(carrier, firstChunk + index));
      }
    };

    if (hop <= finishingHop)
      withOtherCarriers((to, chunk) => send(chunks.input(chunk), to, chunks.count(chunk)));
    if (column >= 0) {
      const chunk = firstChunk + column;
      const result = chunks.output(chunk);
      const length = chunks.count(chunk);
      const to = hop < lastHop ? carrierOn(1) : NOBODY;
      if (hop <= finishingHop) {
        const contributors = [rank, ...neighbours, ...(hop > 0 ? [carrierOn(-1)] : [])];
        const parking = contributors.length > 1 ? { target: result, parks: true } : {};
        const destination = hop < finishingHop ? { ...parking, to } : { target: result, to, completes: size };
        steps.push(...fold(rank, contributors, chunks.input(chunk), length, destination));
      } else {
        steps.push(receiveCopySend(carrierOn(-1), result, to, length));
      }
      if (hop >= finishingHop) steps.push(...neighbours.map((neighbour) => send(result, neighbour, length)));
    }
    if (hop >= finishingHop) {
      withOtherCarriers((from, chunk) => receive(from, chunks.output(chunk), chunks.count(chunk)));
    }
  }
  return planOf(steps);
}
