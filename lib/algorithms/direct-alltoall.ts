import { Chunks } from './chunks.js';
import type { Plan, Problem, Step } from './plan.js';
import { copy, planOf, receive, send } from './steps.js';
import { firstRanks, wrap } from './topology.js';

/** Enough to hide a link's latency, and few enough that no rank is flooded. */
const PARTNERS_AT_ONCE = 8;

/**
 * In turn t, ranks whose sum is t swap chunks. A slice leaves before its replacement arrives, so this works
 * in place without scratch.
 * Cost: p - 1 messages, n(p - 1)/p sent. The pairwise exchange of Thakur, Rabenseifner and Gropp, 2005.
 */
export function directAlltoall(problem: Problem): Plan {
  const { rank, topology, inPlace, sendCounts } = problem;
  const outgoing = Chunks.of(problem, sendCounts);
  const incoming = Chunks.of(problem);
  const partners = firstRanks(topology.size).map((turn) => wrap(turn - rank, topology.size));

  const steps: Step[] = [];
  for (let turn = 0; turn < partners.length; turn += PARTNERS_AT_ONCE) {
    const batch = partners.slice(turn, turn + PARTNERS_AT_ONCE);
    const peers = batch.filter((partner) => partner !== rank);
    for (const peer of peers)
      steps.push(send(outgoing.input(peer), peer, outgoing.count(peer), { lends: !inPlace }));
    if (batch.includes(rank) && !inPlace) {
      steps.push(copy(outgoing.input(rank), incoming.output(rank), incoming.count(rank)));
    }
    for (const peer of peers) steps.push(receive(peer, incoming.output(peer), incoming.count(peer)));
  }
  return planOf(steps);
}
