/**
 * Each rank owns a chunk. It gets that chunk raw from every rank and folds them in rank order, so the bits
 * depend on nothing but the values. Every contribution can be lent.
 */
import { Chunks } from './chunks.js';
import { fold, type Destination } from './fold.js';
import type { Plan, Problem, Step } from './plan.js';
import { output, planOf, receive, send } from './steps.js';
import { firstRanks, peersOf } from './topology.js';

export function sendToOwners(owners: readonly number[], chunks: Chunks): Step[] {
  return owners.map((owner) => send(chunks.input(owner), owner, chunks.count(owner)));
}

export function receiveFromOwners(owners: readonly number[], chunks: Chunks): Step[] {
  return owners.toReversed().map((owner) => receive(owner, chunks.output(owner), chunks.count(owner)));
}

function reduceOwnChunk({ rank, topology: { size } }: Problem, chunks: Chunks, result: Destination): Step[] {
  const destination = { ...result, completes: size };
  return sendToOwners(peersOf(rank, size), chunks).concat(
    fold(rank, firstRanks(size), chunks.input(rank), chunks.count(rank), destination),
  );
}

/** Cost: p - 1 messages at once, n(p - 1)/p sent. */
export function directReduceScatter(problem: Problem): Plan {
  return planOf(reduceOwnChunk(problem, Chunks.of(problem), { target: output() }));
}

/** Cost: twice p - 1 messages at once, 2n(p - 1)/p sent. */
export function directAllreduce(problem: Problem): Plan {
  const { rank, topology, count } = problem;
  const chunks = Chunks.split(count, topology.size);
  const peers = peersOf(rank, topology.size);
  const result = chunks.output(rank);
  return planOf([
    ...reduceOwnChunk(problem, chunks, { target: result, to: peers[0] }),
    ...peers.slice(1).map((peer) => send(result, peer, chunks.count(rank))),
    ...receiveFromOwners(peers, chunks),
  ]);
}

/** Cost: p messages, n sent; the root receives 2n(p - 1)/p. */
export function directReduce(problem: Problem): Plan {
  const { rank, topology, count, root } = problem;
  const chunks = Chunks.split(count, topology.size);
  if (rank !== root) return planOf(reduceOwnChunk(problem, chunks, { to: root }));
  return planOf([
    ...reduceOwnChunk(problem, chunks, { target: chunks.output(rank) }),
    ...receiveFromOwners(peersOf(rank, topology.size), chunks),
  ]);
}
