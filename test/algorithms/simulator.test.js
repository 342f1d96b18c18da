import assert from 'node:assert/strict';
import { ALGORITHMS } from '../../dist/lib/algorithms/select.js';
import { Area, LINK_CAPACITY, NOBODY } from '../../dist/lib/algorithms/plan.js';
import { input, output, planOf, receive, send } from '../../dist/lib/algorithms/steps.js';
import { topologyOf } from './simulator/cases.js';
import { simulate } from './simulator/simulate.js';

const { allreduce, barrier, broadcast, reduce } = ALGORITHMS;
const always = () => true;

function run(algorithm, { collective = 'allreduce', size = 4, count = 100, ...options } = {}) {
  const call = { collective, topology: topologyOf(size, () => 0), count, root: 0 };
  return simulate(algorithm, call, options);
}

const withStages = (algorithm, change) => (problem) => {
  const plan = algorithm(problem);
  return { ...plan, stages: change(plan.stages, problem) };
};

const withSteps = (algorithm, change) =>
  withStages(algorithm, (stages, problem) =>
    stages.map((steps) => steps.map((step) => ({ ...step, ...change(step, problem) }))),
  );

describe('the simulator catches', () => {
  it('ranks that all receive before they send', () => {
    const backwards = withStages(allreduce.flat, ([steps]) => [steps.toReversed()]);
    assert.throws(() => run(backwards), /deadlock/);
  });

  it('a deadlock that only a full link causes', () => {
    const sendAllFirst = withStages(allreduce.flat, ([steps]) => steps.map((step) => [step]));
    run(sendAllFirst, { size: 2, count: LINK_CAPACITY });
    assert.throws(() => run(sendAllFirst, { size: 2, count: LINK_CAPACITY + 1 }), /deadlock/);
  });

  it('a step that depends on another slice within its stage', () => {
    const oneStage = withStages(allreduce['halving-doubling'], (stages) => [stages.flat()]);
    assert.throws(() => run(oneStage), /wrong result/);
  });

  it('a lane that is read in a later stage', () => {
    const split = withStages(reduce.flat, ([steps]) => steps.map((step) => [step]));
    assert.throws(() => run(split, { collective: 'reduce', count: 1 }), /wrong result/);
  });

  it('data that is overwritten while it is lent', () => {
    const reckless = withSteps(allreduce['recursive-doubling'], ({ to }) => ({ lends: to !== NOBODY }));
    run(reckless, { size: 2, inPlace: always, lends: () => false });
    assert.throws(() => run(reckless, { size: 2, inPlace: always, lends: always }), /wrong result/);
  });

  it('a result that is only parked', () => {
    const parked = withSteps(allreduce.ring, ({ target, to }) => ({ parks: !!target && to !== NOBODY }));
    run(parked, { lends: always });
    assert.throws(() => run(parked, { lends: () => false }), /wrong result/);
  });

  it('an average that is divided by the wrong number, too often, or never', () => {
    const mistakes = [
      ({ completes }) => ({ completes: completes && completes - 1 }),
      ({ operand }) => ({ completes: operand ? 4 : 0 }),
      () => ({ completes: 0 }),
    ];
    for (const mistake of mistakes)
      assert.throws(() => run(withSteps(allreduce.ring, mistake)), /wrong result/);
  });

  it('a partial result on the wire, when order is promised', () => {
    assert.throws(() => run(allreduce.ring, { ordered: true }), /out of its lane/);
  });

  it('a fold in the wrong order', () => {
    const swapped = withSteps(reduce.flat, ({ from }) => ({ from: { 1: 3, 3: 1 }[from] ?? from }));
    run(swapped, { collective: 'reduce' });
    assert.throws(() => run(swapped, { collective: 'reduce', ordered: true }), /out of rank order/);
  });

  it('ranks that end with different bits', () => {
    const swapped = withSteps(allreduce.flat, ({ from }, { rank }) => ({
      from: (rank === 0 && { 1: 3, 3: 1 }[from]) || from,
    }));
    assert.throws(() => run(swapped), /differs from rank 0/);
  });

  it('ends of a link that disagree on a length', () => {
    const short = withSteps(broadcast.ring, ({ count }, { rank }) => ({
      count: rank === 0 ? count - 1 : count,
    }));
    assert.throws(() => run(short, { collective: 'broadcast' }), /disagree on a slice/);
  });

  it('an empty slice that nobody reads', () => {
    const deaf = (problem) => (problem.rank === 1 ? planOf() : broadcast.ring(problem));
    assert.throws(() => run(deaf, { collective: 'broadcast', size: 2, count: 0 }), /unread/);
  });

  it('a barrier that is a step short', () => {
    const short = withStages(barrier.dissemination, ([steps]) => [steps.slice(0, -2)]);
    assert.throws(() => run(short, { collective: 'barrier', count: 0 }), /left the barrier early/);
  });

  it('steps that break the rules of a plan', () => {
    const only = (make) => (problem) => planOf([make(problem)]);
    assert.throws(() => run(only(({ rank }) => send(input(), rank, 1))), /talks to itself/);
    assert.throws(() => run(only(({ rank }) => receive(rank ^ 1, input(), 1))), /writes to its input/);
    assert.throws(
      () => run(only(({ rank }) => receive(rank ^ 1, output(1), 100))),
      /out of bounds in Output/,
    );
    const offRoot = withSteps(reduce.ring, () => ({ target: { area: Area.Output, offset: 0 } }));
    assert.throws(() => run(offRoot, { collective: 'reduce' }), /out of bounds in Output/);
  });
});
