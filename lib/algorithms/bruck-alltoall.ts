import type { Plan, Problem } from './plan.js';
import { copy, input, output, planOf, receive, scratch, send } from './steps.js';
import { doublings, firstRanks, wrap } from './topology.js';

/**
 * A chunk that must go d ranks further makes one hop for each bit of d, packed with all the others that
 * make that hop. Equal counts only.
 * Cost: ceil(log p) steps, about (n/2) log p sent, and as much scratch.
 * Bruck, Ho, Kipnis, Upfal and Weathersby, 1997.
 */
export function bruckAlltoall({ rank, topology: { size }, count, inPlace }: Problem): Plan {
  const journeys = firstRanks(size);
  // Where this rank holds the chunk whose whole journey has each length.
  const held = journeys.map((journey) => input(wrap(rank + journey, size) * count));
  // Scratch begins with the outgoing pack, and each incoming pack follows the last.
  let free = Math.floor(size / 2) * count;

  const stages = doublings(size).flatMap((distance) => {
    const moving = journeys.filter((journey) => journey & distance);
    const length = moving.length * count;
    const pack = moving.map((journey, index) => copy(held[journey], scratch(index * count), count));
    const swap = [
      send(scratch(), wrap(rank + distance, size), length),
      receive(wrap(rank - distance, size), scratch(free), length),
    ];
    for (const [index, journey] of moving.entries()) held[journey] = scratch(free + index * count);
    free += length;
    return [pack, swap];
  });
  const unpack = journeys
    .slice(inPlace ? 1 : 0)
    .map((journey) => copy(held[journey], output(wrap(rank - journey, size) * count), count));
  return planOf(...stages, unpack);
}
