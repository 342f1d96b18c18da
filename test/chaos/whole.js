// The whole chaos test: node test/chaos/whole.js [seed]
import { runChaos } from './chaos.js';

const FAULTS_PER_JOB = 15;
const seed = Number(process.argv[2] ?? 1);
const totals = {};
for (let ranks = 2; ranks <= 8; ranks++) {
  for (const transport of ['shm', 'tcp']) {
    try {
      const tally = await runChaos({ seed, ranks, transport, count: FAULTS_PER_JOB });
      for (const [kind, count] of Object.entries(tally)) totals[kind] = (totals[kind] ?? 0) + count;
      console.log(`${ranks} ranks over ${transport}:`, tally);
    } catch (error) {
      console.error(error.message);
      process.exitCode = 1;
    }
  }
}
console.log('Survived:', totals);
