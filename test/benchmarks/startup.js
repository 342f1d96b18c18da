// What `import 'ringwire'` and `init()` add to Node's own start: node test/benchmarks/startup.js [ranks...]
import { measureStartup } from '../hosts/startup.js';
import { median } from '../support/median.js';

const sizes = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [2, 4, 8, 16, 32, 64];
const row = (...cells) => console.log(`| ${cells.join(' | ')} |`);
const count = ({ mean, most }) => `${Math.round(mean)} (${most})`;

row('Ranks', 'Runs', 'Node alone, ms', 'Added, ms', 'KVS requests', 'KVS bytes', 'Descriptors');
row(...Array(7).fill('--:'));
for (const size of sizes) {
  const runs = [];
  while (runs.length < (size <= 2 ? 15 : size <= 16 ? 3 : 1))
    runs.push({ idle: await measureStartup(size, ['idle']), job: await measureStartup(size) });
  const [idle, job] = ['idle', 'job'].map((kind) => median(runs.map((run) => run[kind].ms)));
  const { kvsRequests, kvsBytes, descriptors } = runs[0].job;
  row(
    size,
    runs.length,
    Math.round(idle),
    Math.round(job - idle),
    ...[kvsRequests, kvsBytes, descriptors].map(count),
  );
}
