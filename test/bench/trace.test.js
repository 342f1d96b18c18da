import assert from 'node:assert/strict';
import { existsSync, statSync, truncateSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

import { EventWriter } from '../../dist/lib/trace/events.js';
import { Field, TraceRing } from '../../dist/lib/trace/ring.js';
import { Timeline } from '../../dist/lib/trace/timeline.js';
import { createHosts } from '../support/hosts.js';
import { resultsOf, runScenario, startScenario } from '../support/scenario.js';
import { describeTier } from '../support/tiers.js';
import { readJson, useScratch } from './support.js';

/** The slices of a trace, by rank. It fails if any on one track overlap without nesting, which viewers reject. */
function readSlices(path) {
  const events = readJson(path).traceEvents;
  const names = events.filter(({ name }) => name === 'process_name');
  const rankOf = new Map(names.map(({ pid, args }) => [pid, Number(/^rank (\d+) on /.exec(args.name)[1])]));
  const [slices, begun] = [[], new Map()];
  for (const event of events) {
    if (event.ph === 'E') Object.assign(begun.get(event.tid), { end: event.ts, args: event.args });
    if (event.ph === 'X' || event.ph === 'B')
      slices.push({ ...event, end: event.ts + (event.dur ?? Infinity) });
    if (event.ph === 'B') begun.set(event.tid, slices.at(-1));
  }
  const byRank = [];
  for (const slice of slices.sort((a, b) => a.ts - b.ts)) {
    const own = (byRank[rankOf.get(slice.pid)] ??= []);
    const crossed = own.find(
      ({ tid, end }) => tid === slice.tid && slice.ts < end - 0.001 && end < slice.end,
    );
    assert.equal(crossed, undefined);
    own.push(slice);
  }
  return byRank;
}

const named = (slices, wanted) => slices.find(({ name }) => name === wanted);

/** Rank 2 comes 300 ms late to an allreduce. */
async function arriveLate(comm, { stayBusy }) {
  comm.barrierSync();
  if (comm.rank === 2) stayBusy(300);
  comm.allreduceSync(new Int32Array(5), { op: 'max' });
}

function assertRankTwoWasLate(ranks) {
  const calls = ranks.map((slices) => named(slices, 'allreduce'));
  assert.equal(calls.length, 3);
  for (const rank of [0, 1]) {
    assert.deepEqual(calls[rank].args, {
      communicator: 'world1',
      rank,
      call: 2,
      count: 5,
      type: 'int32',
      op: 'max',
    });
    const wait = ranks[rank].find(({ name, ts }) => name === 'waiting for rank 2' && ts > calls[rank].ts);
    assert.ok(wait.dur > 100_000 && wait.end <= calls[rank].end);
    assert.ok(Math.abs(wait.end - calls[2].ts) < 100_000, 'the ranks have one clock');
  }
}

describe('a trace', () => {
  const scratch = useScratch();

  it('shows who came late, though no rank calls close()', async () => {
    await resultsOf(
      { ranks: 3, env: { RINGWIRE_TRACE: scratch('late.json', 'an old file '.repeat(9999)) } },
      arriveLate,
    );
    assertRankTwoWasLate(readSlices(scratch('late.json')));
  });

  for (const progress of ['inline', 'thread']) {
    it(`has every call of every communicator, with progress ${progress}`, async () => {
      await resultsOf({ settings: { trace: scratch('all.json'), progress } }, async (comm) => {
        const data = new Float32Array(2);
        for (let call = 0; call < 100; call++) comm.allreduceSync(data);
        for (let call = 0; call < 100; call++) await comm.allreduce(data);
        await Promise.all([
          comm.broadcastObject('a'),
          comm.scan(data),
          comm.sendrecv(new Int8Array(1), 1 - comm.rank, new Int8Array(1), 1 - comm.rank),
        ]);
        await (await comm.split(0)).barrier();
        await comm.close();
      });
      const expected = [
        'barrier',
        ...Array(200).fill('allreduce'),
        'broadcastObject',
        'scan',
        'send',
        'recv',
        'split',
        'barrier',
      ];
      const ranks = readSlices(scratch('all.json')).map((slices) =>
        slices.filter(({ args }) => args.communicator),
      );
      assert.deepEqual(
        ranks.map((calls) => calls.map(({ name }) => name)),
        [expected, expected],
      );
      assert.ok(ranks.flat().every(({ end }) => end < Infinity));
    });
  }

  it('ends with the last call of a job whose calls come too fast to record', async () => {
    await resultsOf({ settings: { trace: scratch('fast.json') } }, (comm) => {
      const data = new Float32Array(2);
      for (let call = 0; call < 300_000; call++) comm.allreduceSync(data);
      comm.scanSync(data);
    });
    const ended = readJson(scratch('fast.json')).traceEvents.filter(
      ({ name, ph }) => name === 'scan' && ph !== 'B',
    );
    assert.deepEqual(
      ended.map(({ args }) => args.call),
      [300_001, 300_001],
    );
  });

  it('is written by a world of one', async () => {
    await resultsOf({ ranks: 1, settings: { trace: scratch('one.json') } }, (comm) =>
      comm.scanSync(new Int8Array(1)),
    );
    assert.deepEqual(
      readSlices(scratch('one.json'))[0].map(({ name }) => name),
      ['barrier', 'scan'],
    );
  });

  it('goes on when rank 0, which writes it, is killed', async () => {
    await runScenario(
      { ranks: 3, settings: { trace: scratch('killed.json') } },
      async (comm, { fs, sleep }) => {
        comm.scanSync(new Int8Array(1));
        while (comm.rank === 0) {
          if (fs.readFileSync(comm.settings.trace, 'utf8').split('"scan"').length > 3)
            process.kill(process.pid, 'SIGKILL');
          await sleep(20);
        }
        comm.allreduceSync(new Int8Array(1));
      },
    );
    const ranks = readSlices(scratch('killed.json'));
    assert.equal(ranks.filter((slices) => named(slices, 'scan')).length, 3);
    for (const rank of [1, 2])
      assert.match(named(ranks[rank], 'allreduce').args.error, /^ERR_PEER_LOST: Lost rank 0/);
  });

  for (const signal of ['SIGKILL', 'SIGSTOP']) {
    it(`shows who is late after shrink(), when rank 0 got ${signal}`, async () => {
      const trace = scratch(`${signal}.json`);
      const options = { ranks: 3, settings: { trace }, input: signal };
      const { reports } = await runScenario(options, async (first, { fs, sleep, stayBusy, input }) => {
        const [writer] = await first.allgatherObject(process.pid);
        const written = async (name, ranks) => {
          const ended = new RegExp(`"ph":"[XE]".*"name":"${name}"`, 'g');
          for (let tries = 0; tries < 500; tries++) {
            if (fs.readFileSync(first.settings.trace, 'utf8').match(ended)?.length === ranks) return true;
            await sleep(20);
          }
          return false;
        };
        const met = await written('allgatherObject', 3);
        if (first.rank === 0) return void process.kill(process.pid, input);
        await first.barrier({ timeoutMs: 100 }).catch(() => undefined);
        const comm = await first.shrink({ timeoutMs: 2000 });
        if (first.rank === 2) stayBusy(300);
        comm.scanSync(new Int8Array(1));
        comm.allreduceSync(new Int8Array(1));
        const seen = await written('allreduce', 2);
        // Woken, it must not write over what the next writer has added.
        if (comm.rank === 0 && input === 'SIGSTOP') process.kill(writer, 'SIGCONT');
        return met && seen;
      });
      assert.deepEqual(reports.slice(1), [true, true]);
      const ranks = readSlices(trace);
      assert.equal(ranks.filter((slices) => named(slices, 'allgatherObject')).length, 3);
      const { args, ts } = named(ranks[1], 'scan');
      assert.deepEqual([args.communicator, args.rank, args.call], ['world1~1', 0, 1]);
      assert.ok(
        ranks[1].some((wait) => wait.name === 'waiting for rank 2' && wait.ts > ts && wait.dur > 100_000),
      );
    });
  }

  it('shows a call that hangs, while it hangs', async () => {
    const trace = scratch('hung.json');
    const job = startScenario({ settings: { trace } }, (comm, { report, stayBusy }) => {
      report('started');
      return comm.rank === 0 ? stayBusy(60_000) : comm.allreduceSync(new Int8Array(1));
    });
    await job.until(({ reports }) => reports[1]);
    const pending = async () => named(readSlices(trace)[1], 'allreduce');
    // A reader may catch the file in the middle of a write.
    for (let tries = 0; tries < 200 && !(await pending().catch(() => false)); tries++) await sleep(50);
    job.child.kill('SIGTERM');
    await job.done;
    assert.ok(await pending());
  });

  it('fails init() if the file cannot be written', async () => {
    const { status, stderr } = await runScenario(
      { settings: { trace: scratch('no/folder.json') } },
      () => undefined,
    );
    assert.notEqual(status, 0);
    assert.match(stderr, /Cannot write the trace on .*no\/folder.json/);
  });

  it('keeps the newest records when they come too fast, and marks the gap', () => {
    const ring = TraceRing.create(8);
    const writer = new EventWriter(0, 'host');
    writer.labels.push('world');
    const note = (start, end) =>
      ring.write(
        Object.assign(new Float64Array(Field.Fields), {
          [Field.Start]: start,
          [Field.End]: end,
          [Field.Error]: -1,
        }),
      );
    const take = () => {
      const { records, lost } = ring.take(writer.isReady);
      return writer
        .write(records, lost, 0, 0)
        .events.map(JSON.parse)
        .map(({ ph, ts }) => `${ph} ${ts / 1000}`);
    };
    note(1, NaN);
    assert.deepEqual(take(), ['B 1']);
    note(1, 1.5);
    for (let start = 2; start <= 100; start++) for (const end of [NaN, start + 0.5]) note(start, end);
    assert.deepEqual(take(), ['i 0', 'E 1', 'X 97', 'X 98', 'X 99', 'X 100']);
    assert.deepEqual(take(), []);
  });

  it('bounds the file, and mends one whose writer died in mid-event', () => {
    const path = scratch('bounded.json');
    const batch = (ts) => ({ names: ['{"ph":"M"}'], events: [JSON.stringify({ ts })], arrivals: [] });
    const times = (file) =>
      readJson(file)
        .traceEvents.slice(1)
        .map(({ ts, ph }) => ts ?? ph);
    const timeline = new Timeline(path, 'job', 500);
    for (let ts = 0; ts < 1000; ts++) timeline.add(batch(ts));
    const kept = [`${path}.earlier`, path].map(times);
    assert.ok(statSync(`${path}.earlier`).size < 550 && kept.every(([first]) => first === 'M'));
    assert.deepEqual([kept[0].at(-1) + 1, kept[1].at(-1)], [kept[1][1], 999]);
    truncateSync(path, statSync(path).size - 7);
    new Timeline(path, 'job').add(batch(1000));
    assert.deepEqual(times(path), [...kept[1].slice(0, -1), 'M', 1000]);
    assert.throws(() => timeline.add(batch(1001)), /another process has taken the file over/);
    assert.equal(times(path).at(-1), 1000);
  });

  describeTier('namespaces', 'across hosts', () => {
    it('needs no shared file system, and no common clock', async () => {
      const { hosts, place, close } = await createHosts(2);
      try {
        const trace = scratch('hosts.json');
        hosts[1].sh(`mount -t tmpfs none ${scratch('')}`);
        if (existsSync('/proc/self/ns/time'))
          hosts[1].enter.push('unshare', '--time', '--monotonic=5000', '--fork');
        await resultsOf({ ranks: 3, env: place([0, 0, 1]), settings: { trace } }, arriveLate);
        assertRankTwoWasLate(readSlices(trace));
        assert.ok(
          readJson(trace).traceEvents.some(({ args }) => /^rank 2 on host1, clock ±\d+ µs$/.test(args?.name)),
        );
        assert.equal(hosts[1].sh(`ls ${scratch('')}`), '');
      } finally {
        await close();
      }
    });
  });
});
