/** nccl-tests' table. Its columns come first, in its order, so that what reads its output reads this. */
import { describeSeries, type Result, SERIES_FIELDS, type Setup } from './results.js';

type Column = readonly [
  title: string,
  unit: string,
  width: number,
  cell: (result: Result) => string | number,
];

function time(us: number): string {
  return us.toFixed(us < 10 ? 3 : us < 1000 ? 2 : us < 100_000 ? 1 : 0);
}

const CALL: Column[] = [
  ['size', '(B)', 11, ({ bytes }) => bytes],
  ['count', '(elements)', 11, ({ count }) => count],
  ['type', '', 9, ({ type }) => type ?? 'none'],
  ['redop', '', 5, ({ op }) => op ?? 'none'],
  ['root', '', 4, ({ root }) => (typeof root === 'number' ? root : -1)],
];
const SPEED: Column[] = [
  ['time', '(us)', 8, ({ timeUs }) => time(timeUs)],
  ['algbw', '(GB/s)', 6, ({ algbwGBps }) => algbwGBps.toFixed(2)],
  ['busbw', '(GB/s)', 6, ({ busbwGBps }) => busbwGBps.toFixed(2)],
  ['#wrong', '', 6, ({ wrong }) => wrong ?? 'N/A'],
];
const SPREAD: Column[] = [
  ['p50', '(us)', 8, ({ p50Us }) => time(p50Us)],
  ['p99', '(us)', 8, ({ p99Us }) => time(p99Us)],
  ['slowest', '(rank)', 7, ({ slowestRank }) => slowestRank],
];

interface Section {
  readonly title: string;
  readonly columns: readonly Column[];
  readonly result: Result | undefined;
}

function sectionsOf(row: readonly Result[]): Section[] {
  const [out, inPlace] = ['out', 'in'].map((wanted) => row.find(({ placement }) => placement === wanted));
  const placed = (columns: Column[]): Section[] => [
    { title: 'out-of-place', columns, result: out },
    { title: 'in-place', columns, result: inPlace },
  ];
  return [
    { title: '', columns: CALL, result: row[0] },
    ...placed(SPEED),
    ...placed(SPREAD).filter(({ result }) => result),
  ];
}

function line(sections: Section[], cell: (column: Column, section: Section) => string | number): string {
  const cells = (section: Section): string =>
    section.columns.map((column) => String(cell(column, section)).padStart(column[2])).join(' ');
  return sections.map(cells).join('  ');
}

export function formatSetup({ ringwire, node, cpu, ranks, hosts, settings }: Setup): string {
  return `# ringwire ${ringwire}, Node.js ${node}, ${cpu}\n# ranks ${ranks}, hosts ${hosts}, settings: ${settings}`;
}

export function formatHeading(row: readonly Result[]): string {
  const sections = sectionsOf(row);
  const titles = sections.map(({ title, columns }) => {
    const width = columns.reduce((sum, column) => sum + column[2] + 1, -1);
    return title.padStart((width + title.length) / 2).padEnd(width);
  });
  const name = describeSeries(row[0], SERIES_FIELDS.slice(0, -1));
  const lines = [
    '',
    ` ${name}`,
    titles.join('  '),
    line(sections, ([title]) => title),
    line(sections, ([, unit]) => unit),
  ];
  return lines.map((text) => `#${text}`.trimEnd()).join('\n');
}

export function formatRow(row: readonly Result[]): string {
  return ` ${line(sectionsOf(row), ([, , , cell], { result }) => (result ? cell(result) : 'N/A'))}`;
}

export function formatFooter(results: readonly Result[]): string {
  const wrong = results.reduce((sum, result) => sum + (result.wrong ?? 0), 0);
  const checked = results.some((result) => result.wrong !== null);
  const busbw = results.reduce((sum, result) => sum + result.busbwGBps, 0) / results.length;
  return [
    `# Out of bounds values : ${checked ? `${wrong} ${wrong ? 'FAILED' : 'OK'}` : 'not checked'}`,
    `# Avg bus bandwidth    : ${busbw.toPrecision(4)}`,
  ].join('\n');
}
