/**
 * Simulates algorithms at scale, and prints their costs as a Markdown table.
 *
 *     node test/algorithms/scaling-table.js RANKS [PATTERN]
 */
import { EVERY_ALGORITHM, measure } from './simulator/cases.js';

const size = Number(process.argv[2]);
const pattern = new RegExp(process.argv[3] ?? '');
if (!Number.isInteger(size) || size < 1) throw new RangeError('The first argument is the number of ranks.');

const printRow = (...cells) => console.log(`| ${cells.join(' | ')} |`);
printRow('Collective', 'Algorithm', 'Hops', 'Messages', 'Sent by a rank', 'Sent by a host');
printRow('---', '---', '--:', '--:', '--:', '--:');
for (const entry of EVERY_ALGORITHM.filter(({ title }) => pattern.test(title))) {
  const { hops, messages, sent, sentPerHost } = measure(entry, size);
  printRow(entry.collective, entry.name, hops, messages, sent.toFixed(2), sentPerHost.toFixed(2));
}
