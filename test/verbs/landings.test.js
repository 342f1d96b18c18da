// A landing is written when the peer sends, which may be long before this rank reaches the step that receives it.
import assert from 'node:assert/strict';

import { Area, NOBODY } from '../../dist/lib/algorithms/plan.js';
import { landsEarly } from '../../dist/lib/engine/landings.js';
import { canBeInPlace, problemOf } from '../algorithms/simulator/calls.js';
import { EVERY_ALGORITHM, topologyOf } from '../algorithms/simulator/cases.js';

/**
 * Follows every element through the plans, noting the reads and writes that its value came from. Returns a
 * description of a landing that could overwrite memory before an earlier step is done with it, if there is one.
 */
function findHazard(algorithm, call, inPlace) {
  const ranks = call.topology.ring.map((_, rank) => ({
    steps: algorithm(problemOf(call, rank, inPlace)).stages.flat(),
    origins: new Map(),
    uses: new Map(),
  }));
  const inFlight = new Map();
  const queue = (from, to) =>
    inFlight.get(`${from} ${to}`) ?? inFlight.set(`${from} ${to}`, []).get(`${from} ${to}`);
  const cellOf = ({ area, offset }, i) =>
    area === Area.Lane
      ? `lane ${offset} ${i}`
      : `${inPlace && area === Area.Input ? Area.Output : area} ${offset + i}`;

  for (let moved = true; moved;) {
    moved = false;
    for (const [rank, { steps, origins, uses }] of ranks.entries()) {
      while (steps.length > 0 && (steps[0].from === NOBODY || queue(steps[0].from, rank).length > 0)) {
        const { from, source, operand, target, to, count } = steps.shift();
        const received = from === NOBODY ? [] : queue(from, rank).shift();
        const values = [];
        for (let i = 0; i < count; i++) {
          const isLanding = from !== NOBODY && !operand && target?.area === Area.Output;
          if (isLanding && uses.get(cellOf(target, i))?.some((use) => !received[i].has(use))) {
            return `rank ${rank} of ${ranks.length}, element ${target.offset + i}`;
          }
          const use = Symbol();
          const [read, all] = [
            [source, operand],
            [source, operand, target],
          ].map((places) => places.filter(Boolean).map((place) => cellOf(place, i)));
          values.push(
            new Set([use, ...(received[i] ?? []), ...read.flatMap((cell) => [...(origins.get(cell) ?? [])])]),
          );
          for (const cell of all) uses.set(cell, [...(uses.get(cell) ?? []), use]);
          if (target) origins.set(cellOf(target, i), values[i]);
        }
        if (to !== NOBODY) queue(rank, to).push(values);
        moved = true;
      }
    }
  }
  assert.deepEqual(
    ranks.flatMap(({ steps }) => steps),
    [],
  );
  return undefined;
}

function hazardsOf({ collective, algorithm }, inPlace) {
  const hazards = [];
  for (let size = 2; size <= 13; size++) {
    for (const hostOf of [(rank) => rank, (rank) => rank >> 2, (rank) => rank % 3]) {
      const call = {
        collective,
        topology: topologyOf(size, hostOf),
        count: collective === 'allreduce' ? 2 * size + 1 : 2,
        root: 1,
      };
      hazards.push(findHazard(algorithm, call, inPlace));
    }
  }
  return hazards.filter(Boolean);
}

describe('a slice that lands early overwrites nothing that is still needed', () => {
  for (const entry of EVERY_ALGORITHM.filter(({ collective }) => landsEarly(collective, false))) {
    it(entry.title, () => {
      assert.deepEqual(hazardsOf(entry, false), []);
      if (canBeInPlace(entry) && landsEarly(entry.collective, true))
        assert.deepEqual(hazardsOf(entry, true), []);
    });
  }

  it('which would not be so for an alltoall in place', () => {
    assert.notDeepEqual(
      hazardsOf(
        EVERY_ALGORITHM.find(({ title }) => title === 'direct alltoall'),
        true,
      ),
      [],
    );
  });
});
