/**
 * Each chunk goes straight to where it is wanted, and can be lent.
 * Cost: p - 1 messages at once, n(p - 1)/p moved; for gather and scatter, at the root.
 */
import { Chunks } from './chunks.js';
import { receiveFromOwners, sendToOwners } from './direct-reductions.js';
import type { Plan, Problem } from './plan.js';
import { copy, input, output, planOf, receive, send } from './steps.js';
import { peersOf } from './topology.js';

export function directAllgather(problem: Problem): Plan {
  const { rank, topology } = problem;
  const chunks = Chunks.of(problem);
  const peers = peersOf(rank, topology.size);
  return planOf([
    // Lent from the input, which nothing writes: lines that a peer has read are slow to write again.
    ...peers.map((peer) => send(input(), peer, chunks.count(rank))),
    copy(input(), chunks.output(rank), chunks.count(rank)),
    ...receiveFromOwners(peers, chunks),
  ]);
}

export function directGather(problem: Problem): Plan {
  const { rank, topology, root } = problem;
  const chunks = Chunks.of(problem);
  if (rank !== root) return planOf([send(input(), root, chunks.count(rank))]);
  const own = copy(input(), chunks.output(rank), chunks.count(rank));
  return planOf([own, ...receiveFromOwners(peersOf(rank, topology.size), chunks)]);
}

export function directScatter(problem: Problem): Plan {
  const { rank, topology, root } = problem;
  const chunks = Chunks.of(problem);
  if (rank !== root) return planOf([receive(root, output(), chunks.count(rank))]);
  const own = copy(chunks.input(rank), output(), chunks.count(rank));
  return planOf([...sendToOwners(peersOf(rank, topology.size), chunks), own]);
}
