import assert from 'node:assert/strict';
import { readdirSync, writeFileSync } from 'node:fs';

import { loadCheckpoint, runElastic } from 'ringwire/recovery';

import { runJob } from '../support/job.js';
import { assertFinished, ELASTIC_RANK, sizes, sumAfter, useFolder } from './elastic.js';

function run(ranks, flags, options) {
  return runJob(ELASTIC_RANK, { ranks, flags: flags.split(' '), args: [JSON.stringify(options)] });
}

const CONTINUE = '--on-failure continue';
const kill = (rank, step, more) => ({ action: 'kill', rank, step, ...more });
const story = ({ changes }) => changes.map(({ by, step }) => `${by} at ${step}`);

describe('the elastic loop', () => {
  const folder = useFolder();

  it('retry: rolls back to the last commit, three times', async () => {
    const events = [{ action: 'abort', rank: 1, step: 5, times: 3 }];
    const [first] = assertFinished(await run(2, CONTINUE, { events, commitEvery: 4 }), sizes(10, 2));
    assert.deepEqual(story(first), ['start at 0', 'retry at 4', 'retry at 4', 'retry at 4']);
  });

  it('goes on without a rank that is still to blame after the retries', async () => {
    const result = await run(3, '--spares 1', {
      events: [{ action: 'abort', rank: 1, step: 5, times: 4 }],
      awaitJoinersAt: 1,
    });
    assert.equal(story(assertFinished(result, sizes(10, 3))[0]).at(-1), 'recover at 5');
    assert.equal(result.reports[1].error.code, 'ERR_ABORTED');
  });

  it('recover-in-place: a restarted process gets the rank and the state, even of rank 0 of 2', async () => {
    const finished = assertFinished(
      await run(2, '--on-failure restart', { events: [kill(0, 4)] }),
      sizes(10, 2),
    );
    assert.deepEqual(finished.map(story), [
      ['recover-in-place at 4'],
      ['start at 0', 'recover-in-place at 4'],
    ]);
  });

  it('recover: a spare takes over, and the next failure shrinks the job', async () => {
    const options = { events: [kill(1, 3), kill(2, 7)], awaitJoinersAt: 1, settings: { transport: 'tcp' } };
    const [, spare] = assertFinished(await run(3, '--spares 1', options), sizes(7, 3, 3, 2));
    assert.deepEqual(story(spare), ['recover at 3', 'elastic-training at 7']);
  });

  it('elastic-training: all ranks go back to one step after a death in a commit', async () => {
    const options = { events: [kill(0, 6, { inCommit: true })], commitEvery: 2 };
    assertFinished(await run(3, CONTINUE, options), sizes(4, 3, 6, 2));
  });

  it('elastic-training: grows when a process joins', async () => {
    assertFinished(
      await run(1, '--spares 1', { maxSize: 2, awaitJoinersAt: 0, commitEvery: 4 }),
      sizes(4, 1, 6, 2),
    );
  });

  it('takes an exception in a step for the loss of that rank', async () => {
    const result = await run(2, '--spares 1', {
      events: [{ action: 'throw', rank: 1, step: 2 }],
      awaitJoinersAt: 1,
    });
    assertFinished(result, sizes(10, 2));
    assert.equal(result.reports[1].error.message, 'a bad batch');
  });

  for (const [when, victim, options] of [
    ['no other strategy is allowed', 1, { strategies: ['retry', 'dump'] }],
    ['no majority is left', 0, {}],
  ]) {
    it(`dump: saves the last commit when ${when}, and the next job resumes from it`, async () => {
      const checkpoint = `${folder.path}/state.ckpt`;
      const { status, reports } = await run(2, CONTINUE, {
        ...options,
        checkpoint,
        events: [kill(victim, 6)],
      });
      assert.notEqual(status, 0);
      assert.match(
        reports[1 - victim].error.message,
        /stopped after step 6\. The job can resume from \S+state\.ckpt/,
      );
      const { state, step } = await loadCheckpoint(checkpoint);
      assert.deepEqual([step, state.sums[0]], [6, sumAfter(sizes(6, 2))]);
      assertFinished(await run(1, CONTINUE, { checkpoint, checkpointEvery: 3 }), sizes(6, 2, 4, 1));
      assert.equal((await loadCheckpoint(checkpoint)).step, 10);
    });
  }

  it('exit: every survivor gets the error, and nothing is written', async () => {
    const options = { strategies: ['exit'], checkpoint: `${folder.path}/state.ckpt`, events: [kill(2, 3)] };
    const { status, reports } = await run(3, CONTINUE, options);
    assert.notEqual(status, 0);
    for (const rank of [0, 1])
      assert.deepEqual([reports[rank].error.code, reports[rank].error.ranks], ['ERR_PEER_LOST', [2]]);
    assert.deepEqual(readdirSync(folder.path), []);
  });

  for (const [action, ranks] of [
    ['terminate', 2],
    ['leave', 1],
  ]) {
    it(`hotSwitch: rank 0 of ${ranks} hands over on ${action}, and no step is lost or done twice`, async () => {
      const result = await run(ranks, '--spares 1', {
        events: [{ action, rank: 0, step: 3 }],
        awaitJoinersAt: 1,
      });
      const [heir] = assertFinished(result, sizes(10, ranks));
      assert.deepEqual([story(heir), heir.calls], [['hotSwitch at 4'], 6]);
      assert.deepEqual([result.reports[0].outcome, result.reports[0].calls], ['left', 4]);
    });
  }

  it('saves and ends when every rank is told to leave, and lets an unused spare go', async () => {
    const checkpoint = `${folder.path}/state.ckpt`;
    const { reports } = await run(2, CONTINUE, { checkpoint, events: [{ action: 'terminate', step: 3 }] });
    assert.deepEqual(
      reports.map(({ outcome }) => outcome),
      ['left', 'left'],
    );
    const resumed = await run(1, '--spares 1', { checkpoint, awaitJoinersAt: 5 });
    assertFinished(resumed, sizes(4, 2, 6, 1));
    assert.equal(resumed.reports[1].outcome, 'unused');
  });

  it('restores the state of a job that had already finished, and makes no step', async () => {
    const options = { checkpoint: `${folder.path}/state.ckpt`, checkpointEvery: 4 };
    await run(1, CONTINUE, options);
    const [again] = assertFinished(await run(1, CONTINUE, options), sizes(10, 1));
    assert.deepEqual([story(again), again.calls], [['start at 10'], 0]);
  });

  it('refuses a damaged checkpoint rather than start afresh', async () => {
    const checkpoint = `${folder.path}/state.ckpt`;
    writeFileSync(checkpoint, 'RINGWIRE');
    const { reports } = await run(3, CONTINUE, { checkpoint });
    for (const { error, changes } of reports) {
      assert.match(error.message, /state\.ckpt: it is damaged/);
      assert.deepEqual(changes, []);
    }
  });

  it('refuses bad options before it joins a job', async () => {
    const refuse = (options, message) =>
      assert.rejects(runElastic({ state: {}, step() {}, ...options }), message);
    await refuse({ retry: 1 }, /no option retry/);
    await refuse({ commitEvery: 0 }, /commitEvery must be/);
    await refuse({ strategies: ['reboot'] }, /not 'reboot'/);
    await refuse({ strategies: ['dump'] }, /need the option checkpoint/);
    await refuse({ state: { model: new (class Model {})() } }, /state\.model is a Model/);
  });
});
