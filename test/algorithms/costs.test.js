import assert from 'node:assert/strict';
import { EVERY_ALGORITHM, measure, RANKS_PER_HOST } from './simulator/cases.js';

/**
 * For p ranks: the longest chain of messages, and the most messages and data that one rank sends, with data
 * as a multiple of the largest buffer. What has no closed form for this p is left out.
 */
function textbookCosts(p) {
  const log = (value) => Math.ceil(Math.log2(value));
  const ifPowerOfTwo = (cost, otherwise) => (Number.isInteger(Math.log2(p)) ? cost : otherwise);
  const hosts = p / RANKS_PER_HOST;
  const share = (p - 1) / p;
  const logarithmic = { hops: log(p), messages: log(p), sent: log(p) };
  const tree = { ...logarithmic, hops: Math.floor(Math.log2(p)) };
  const chain = { hops: p - 1, messages: 1, sent: 1 };
  const flat = { hops: 1, messages: p - 1, sent: p - 1 };
  const halfRing = { hops: p - 1, messages: p - 1, sent: share };
  const directOnce = { hops: 1, messages: p - 1, sent: share };
  const directTwice = { hops: 2, messages: 2 * (p - 1), sent: 2 * share };
  const scan = ifPowerOfTwo(logarithmic, { messages: log(p), sent: log(p) });
  return {
    'dissemination barrier': { ...logarithmic, sent: 0 },
    'ring allreduce': { hops: 2 * (p - 1), messages: 2 * (p - 1), sent: 2 * share },
    'recursive-doubling allreduce': ifPowerOfTwo(logarithmic, { ...logarithmic, hops: log(p) + 1 }),
    'halving-doubling allreduce': ifPowerOfTwo(
      { hops: 2 * log(p), messages: 2 * log(p), sent: 2 * share },
      { hops: 2 * log(p), messages: 2 * log(p) - 1 },
    ),
    'bruck allreduce': { hops: log(p), sent: p - 1 },
    'direct allreduce': directTwice,
    'flat allreduce': flat,
    'hierarchical allreduce': { hops: 2 * hosts, sent: 2 * share, sentPerHost: (2 * (hosts - 1)) / hosts },
    'hierarchical-tree allreduce': {
      ...ifPowerOfTwo({ hops: log(hosts) + 2 * log(RANKS_PER_HOST) }),
      sentPerHost: log(hosts),
    },
    'ring broadcast': chain,
    'binomial-tree broadcast': tree,
    'direct broadcast': flat,
    'hierarchical broadcast': { hops: hosts + RANKS_PER_HOST - 2, messages: 2, sentPerHost: 1 },
    'hierarchical-tree broadcast': { ...tree, sentPerHost: log(hosts) },
    'ring reduce': chain,
    'binomial-tree reduce': { ...chain, hops: tree.hops },
    'direct reduce': { hops: 2, messages: p, sent: 1 },
    'flat reduce': { ...chain, hops: 1 },
    'ring scan': chain,
    'recursive-doubling scan': scan,
    'direct scan': directTwice,
    'flat scan': flat,
    'ring exclusiveScan': chain,
    'recursive-doubling exclusiveScan': { messages: 1 + log(p - 1), sent: 1 + log(p - 1) },
    'direct exclusiveScan': directTwice,
    'flat exclusiveScan': flat,
    'ring allgather': halfRing,
    'bruck allgather': { hops: log(p), sent: share },
    'direct allgather': directOnce,
    'ring reduceScatter': halfRing,
    'bruck reduceScatter': { hops: log(p), sent: share },
    'direct reduceScatter': directOnce,
    'bruck alltoall': { ...logarithmic, ...ifPowerOfTwo({ sent: log(p) / 2 }, { sent: undefined }) },
    'direct alltoall': { messages: p - 1, sent: share },
    'binomial-tree gather': { hops: tree.hops, messages: 1, ...ifPowerOfTwo({ sent: 1 / 2 }) },
    'direct gather': { hops: 1, messages: 1, sent: 1 / p },
    'binomial-tree scatter': { ...tree, sent: share },
    'direct scatter': directOnce,
  };
}

/** A rank's plan has about p steps, so at 4,096 ranks these take minutes. scaling-table.js runs them. */
const isQuadratic = ({ title }) =>
  /^(ring (all|reduceS)|(direct|flat) (all|scan|excl)|direct reduce|bruck all[rt]|hierarchical all)/.test(
    title,
  );

function checkCosts(entry, size) {
  const measured = measure(entry, size);
  for (const [what, expected] of Object.entries(textbookCosts(size)[entry.title])) {
    if (expected !== undefined) assert.equal(measured[what], expected, `${what} for ${size} ranks`);
  }
}

describe('a simulated plan is right at scale, at the textbook cost', () => {
  for (const entry of EVERY_ALGORITHM) {
    // The extra hops for surplus ranks are a worst case, met when p is nearer the next power of two.
    const sizes = isQuadratic(entry) ? [56, 64, 1000] : [56, 64, 1000, 4096];
    it(`${entry.title}, for ${sizes.join(', ')} ranks`, () =>
      sizes.forEach((size) => checkCosts(entry, size)));
  }
});
