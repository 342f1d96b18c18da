/** Every algorithm, by collective and name. In their costs, p counts ranks and n is the largest buffer's size. */
import { binomialTreeGather, binomialTreeScatter } from './binomial-tree-chunks.js';
import { bruckAllgather } from './bruck-allgather.js';
import { bruckAllreduce } from './bruck-allreduce.js';
import { bruckAlltoall } from './bruck-alltoall.js';
import { bruckReduceScatter } from './bruck-reduce-scatter.js';
import { directAlltoall } from './direct-alltoall.js';
import { directAllgather, directGather, directScatter } from './direct-copies.js';
import { directAllreduce, directReduce, directReduceScatter } from './direct-reductions.js';
import { directScan } from './direct-scan.js';
import { disseminationBarrier } from './dissemination-barrier.js';
import { flatAllreduce, flatReduce, flatScan } from './flat-reductions.js';
import { halvingDoublingAllreduce } from './halving-doubling-allreduce.js';
import { hierarchicalAllreduce } from './hierarchical-allreduce.js';
import { hierarchicalBroadcast, hierarchicalTreeBroadcast } from './hierarchical-broadcast.js';
import { hierarchicalTreeAllreduce } from './hierarchical-tree-allreduce.js';
import { COLLECTIVES, type Algorithm, type Collective, type Plan, type Problem } from './plan.js';
import { recursiveDoublingAllreduce } from './recursive-doubling-allreduce.js';
import { recursiveDoublingScan } from './recursive-doubling-scan.js';
import { ringAllgather } from './ring-allgather.js';
import { ringAllreduce } from './ring-allreduce.js';
import { ringReduceScatter } from './ring-reduce-scatter.js';
import { ringScan } from './ring-scan.js';
import { copy, input, output, planOf } from './steps.js';
import { binomialTreeBroadcast, directBroadcast, ringBroadcast } from './tree-broadcast.js';
import { binomialTreeReduce, ringReduce } from './tree-reduce.js';

/** There may be at most 15. */
export const ALGORITHM_NAMES = [
  'ring',
  'recursive-doubling',
  'halving-doubling',
  'binomial-tree',
  'bruck',
  'dissemination',
  'direct',
  'flat',
  'hierarchical',
  'hierarchical-tree',
] as const;
export type AlgorithmName = (typeof ALGORITHM_NAMES)[number];

type Choices = Readonly<Partial<Record<AlgorithmName, Algorithm>>>;

const scans = (exclusive: boolean): Choices => ({
  ring: (problem) => ringScan(problem, exclusive),
  'recursive-doubling': (problem) => recursiveDoublingScan(problem, exclusive),
  direct: (problem) => directScan(problem, exclusive),
  flat: (problem) => flatScan(problem, exclusive),
});

const FOR_SEVERAL_RANKS: Record<Collective, Choices> = {
  barrier: { dissemination: disseminationBarrier },
  allreduce: {
    ring: ringAllreduce,
    'recursive-doubling': recursiveDoublingAllreduce,
    'halving-doubling': halvingDoublingAllreduce,
    bruck: bruckAllreduce,
    direct: directAllreduce,
    flat: flatAllreduce,
    hierarchical: hierarchicalAllreduce,
    'hierarchical-tree': hierarchicalTreeAllreduce,
  },
  broadcast: {
    ring: ringBroadcast,
    'binomial-tree': binomialTreeBroadcast,
    direct: directBroadcast,
    hierarchical: hierarchicalBroadcast,
    'hierarchical-tree': hierarchicalTreeBroadcast,
  },
  reduce: { ring: ringReduce, 'binomial-tree': binomialTreeReduce, direct: directReduce, flat: flatReduce },
  scan: scans(false),
  exclusiveScan: scans(true),
  allgather: { ring: ringAllgather, bruck: bruckAllgather, direct: directAllgather },
  reduceScatter: { ring: ringReduceScatter, bruck: bruckReduceScatter, direct: directReduceScatter },
  alltoall: { bruck: bruckAlltoall, direct: directAlltoall },
  gather: { 'binomial-tree': binomialTreeGather, direct: directGather },
  scatter: { 'binomial-tree': binomialTreeScatter, direct: directScatter },
};

function planAlone(collective: Collective, { count, counts, inPlace }: Problem): Plan {
  if (inPlace || collective === 'barrier' || collective === 'exclusiveScan') return planOf();
  return planOf([copy(input(), output(), counts?.[0] ?? count)]);
}

function forAnySize(collective: Collective): Choices {
  return Object.fromEntries(
    Object.entries(FOR_SEVERAL_RANKS[collective]).map(([name, algorithm]) => [
      name,
      (problem: Problem) =>
        problem.topology.size === 1 ? planAlone(collective, problem) : algorithm(problem),
    ]),
  );
}

export const ALGORITHMS = Object.fromEntries(
  COLLECTIVES.map((collective) => [collective, forAnySize(collective)]),
) as Readonly<Record<Collective, Choices>>;

const REDUCTIONS: readonly Collective[] = ['allreduce', 'reduce', 'scan', 'exclusiveScan', 'reduceScatter'];

/** Whether whatever it reduces is folded from raw values, in rank order, with partial results only in lanes. */
export function keepsOrder(collective: Collective, name: AlgorithmName): boolean {
  if (!REDUCTIONS.includes(collective)) return true;
  return name === 'direct' || name === 'flat' || (name === 'bruck' && collective === 'allreduce');
}

/** Bruck's alltoall forwards other ranks' chunks, whose lengths a rank knows only when all are equal. */
export function handles(collective: Collective, name: AlgorithmName, uneven: boolean): boolean {
  return name in ALGORITHMS[collective] && !(uneven && collective === 'alltoall' && name === 'bruck');
}
