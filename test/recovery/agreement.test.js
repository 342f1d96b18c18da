import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';

import { Agreement } from '../../dist/lib/control/agreement.js';
import { Successions } from '../../dist/lib/control/successions.js';
import { createRandom } from '../algorithms/simulator/values.js';

const never = () => new Promise(() => undefined);

/**
 * The real agreement over a simulated mesh, which can kill a coordinator between any two of its messages. One that
 * is killed just as it decides has told nobody, but counts as having decided.
 */
async function agree(seed, partitioned) {
  const below = createRandom(seed);
  const size = 3 + below(5);
  const members = Array.from({ length: size }, (_, member) => member);
  const dead = new Set();
  const decisions = [];
  const side = members.map(() => below(2));
  // Votes and decisions until the next death, for as many deaths as leave a majority.
  const fuses = Array.from({ length: (size - 1) >> 1 }, () => below(2 * size));
  let [cut, untilCut] = [false, partitioned ? below(3 * size) : Infinity];
  const reaches = (from, to) => !dead.has(from) && !dead.has(to) && !(cut && side[from] !== side[to]);

  function burn(member) {
    cut ||= untilCut-- === 0;
    if (partitioned || dead.has(member) || fuses.length === 0 || fuses[0]-- > 0) return;
    fuses.shift();
    dead.add(member);
    for (const mesh of meshes) void sleep(below(30)).then(() => mesh.gone.add(member));
  }
  const meshes = members.map((member) => ({
    handlers: {},
    noticeListeners: [],
    gone: new Set(),
    hasGone(other) {
      return this.gone.has(other);
    },
    async ask(other, method, ...params) {
      if (method === 'vote') burn(member);
      if (!reaches(member, other)) return never();
      await sleep(below(20));
      const answer = dead.has(other)
        ? await never()
        : await meshes[other].handlers[method](member, ...params);
      await sleep(below(20));
      return reaches(other, member) ? answer : never();
    },
    announce(notice) {
      if (this.decided || dead.has(member)) return;
      this.decided = true;
      decisions.push(String(notice.decision.members));
      for (const listener of this.noticeListeners) listener(notice);
      burn(member);
      for (const other of members)
        if (reaches(member, other)) void sleep(below(20)).then(() => meshes[other].announce(notice));
    },
  }));
  const outcomes = await Promise.allSettled(
    meshes.map((mesh, rank) => {
      const successions = new Successions(mesh, { statusOf: () => ({ state: 'open' }) });
      const motion = {
        group: 'world',
        members,
        rank,
        quorum: 'majority',
        timeoutMs: 60_000,
        silenceMs: 1500,
      };
      return sleep(below(50)).then(() => new Agreement(mesh, successions, motion).reach());
    }),
  );
  const count = (wanted) => side.filter((one) => one === wanted).length;
  const larger = count(0) === count(1) ? side[0] : Number(count(1) > count(0));
  const survivors = members.filter((member) => !dead.has(member) && (!cut || side[member] === larger));
  assert.equal(new Set(decisions).size, 1, `seed ${seed}: ${decisions.join(' and ')}`);
  for (const rank of survivors)
    assert.ok(outcomes[rank].value?.members.includes(rank), `seed ${seed}: ${outcomes[rank].reason}`);
}

describe('the agreement, on a simulated mesh', () => {
  it('reaches one decision on every survivor, wherever coordinators die or the network splits', async () => {
    await Promise.all(Array.from({ length: 200 }, (_, seed) => agree(seed, seed % 2 === 1)));
  });
});
