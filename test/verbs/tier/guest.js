// Runs the cases inside test/tools/rdma-vm, and reports each outcome: guest.js short|long [words of the first title]
import { report } from '../../support/report.js';
import { verbsCases } from './cases.js';

const [length, first = ''] = process.argv.slice(2);
const cases = Object.entries(verbsCases({ emulated: true, long: length === 'long' }));
for (const [title, run] of cases.slice(cases.findIndex(([title]) => title.includes(first)))) {
  const failure = await run().then(
    () => undefined,
    (error) => error.stack,
  );
  report({ title, failure, seconds: Math.round(process.uptime()) });
}
