// Times recovery from a kill, with 4 ranks that loop over a small allreduce: node test/benchmarks/recovery.js [runs]
import { median } from '../support/median.js';
import { runScenario } from '../support/scenario.js';

const runs = Number(process.argv[2] ?? 12);

/** All ranks read one monotonic clock. The victim tells the time, and kills itself. */
async function play(world, { failureOf, input, report }) {
  const now = () => Number(process.hrtime.bigint()) / 1e6;
  const data = new Float32Array(256);
  await failureOf(async () => {
    for (const end = now() + 300; ; await world.allreduce(data)) {
      if (world.rank !== input || now() < end) continue;
      report({ killed: now() });
      process.kill(process.pid, 'SIGKILL');
    }
  });
  const detected = now();
  const comm = await world.shrink();
  const shrunk = now();
  await comm.allreduce(data);
  const resumed = now();
  // A rank that exits early would take cores from those still timing.
  await comm.barrier();
  return { detected, shrunk, resumed };
}

console.log('Milliseconds from the kill until the last survivor is there: median (worst)');
for (const transport of ['shm', 'tcp']) {
  const times = { detected: [], shrunk: [], resumed: [] };
  for (let run = 0; run < runs; run++) {
    const victim = run % 4;
    const { reports } = await runScenario({ ranks: 4, settings: { transport }, input: victim }, play);
    const [{ killed }] = reports.splice(victim, 1);
    for (const name in times) times[name].push(Math.max(...reports.map((report) => report[name])) - killed);
  }
  const cells = Object.entries(times).map(
    ([name, ms]) => `${name} ${median(ms).toFixed(0)} (${Math.max(...ms).toFixed(0)})`,
  );
  console.log(`${transport}: ${cells.join(', ')}`);
}
