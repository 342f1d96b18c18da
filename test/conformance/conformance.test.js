import { arithmeticRounds, boundaryRounds, conform, forcedAlgorithmRounds, randomRounds } from './suite.js';

for (const transport of ['shm', 'tcp']) {
  describe(`conformance over ${transport}`, () => {
    for (const ranks of [1, 2, 3, 4, 5, 6, 7, 8, 16]) {
      it(`agrees with the reference on ${ranks} ranks, at every boundary and in random sequences`, () =>
        conform(transport, ranks, [...boundaryRounds, ...randomRounds(ranks, Math.ceil(32 / ranks))]));
    }
    it('has the arithmetic of JavaScript for every type and op', () =>
      conform(transport, 3, arithmeticRounds));
    it('agrees with the reference on results larger than a cache', () =>
      conform(transport, 2, [{ check: 'large' }]));
    for (const ranks of [2, 5]) {
      it(`agrees with the reference on ${ranks} ranks, with each algorithm forced`, () =>
        conform(transport, ranks, forcedAlgorithmRounds(ranks, 8)));
    }
  });
}

describe('conformance over both, with ranks dealt out to hosts in turn', () => {
  it('agrees with the reference on 7 ranks of 3 hosts', () => {
    const rounds = [...boundaryRounds, ...randomRounds(7, 4), ...forcedAlgorithmRounds(7, 4)];
    return conform(
      'auto',
      7,
      rounds.map((round) => ({ ...round, hosts: 3 })),
    );
  });
});
