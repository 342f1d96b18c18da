/** One page that needs nothing else: no script, and nothing to fetch. */
import { Markup, markup } from './markup.js';
import { formatBytes, type Line, plot } from './plot.js';
import { describeSeries, type Result, type Run, SERIES_FIELDS } from './results.js';

export interface NamedRun extends Run {
  readonly name: string;
}

interface Series {
  readonly label: string;
  readonly results: Result[];
}

const STYLE = new Markup(`
body { font: 15px/1.45 system-ui, sans-serif; color: #222; max-width: 1000px; margin: 2em auto; padding: 0 1em; }
h2 { margin: 1.8em 0 0; border-top: 1px solid #ddd; padding-top: 0.8em; }
p { margin: 0.3em 0; color: #555; }
svg { max-width: 100%; height: auto; }
div { overflow-x: auto; }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; margin: 0.6em 0; }
th, td { padding: 0.2em 0.7em; text-align: right; border-bottom: 1px solid #e6e6e6; }
:is(th, td):first-child, .runs :is(th, td) { text-align: left; }
summary { cursor: pointer; }
.wrong { color: #b00020; font-weight: 600; }
`);

function table(
  titles: readonly string[],
  rows: readonly (readonly (string | number)[])[],
  kind = '',
): Markup {
  const body = rows.map((cells) => markup`<tr>${cells.map((cell) => markup`<td>${cell}</td>`)}</tr>\n`);
  return markup`<div><table class="${kind}"><tr>${titles.map((title) => markup`<th>${title}</th>`)}</tr>\n${body}</table></div>`;
}

function figures(series: readonly Series[]): Markup {
  const titles = [
    '',
    'size',
    'mean (µs)',
    'p50',
    'p90',
    'p99',
    'max',
    'busbw (GB/s)',
    'slowest rank',
    'wrong',
  ];
  const rows = series.flatMap(({ label, results }) =>
    results.map((result) => [
      label,
      formatBytes(result.bytes),
      ...[result.timeUs, result.p50Us, result.p90Us, result.p99Us, result.maxUs, result.busbwGBps].map(
        (value) => value.toFixed(2),
      ),
      `${result.slowestRank} on ${result.slowestHost}`,
      result.wrong ?? 'not checked',
    ]),
  );
  return table(titles, rows);
}

function section(collective: string, runs: readonly NamedRun[]): Markup {
  const own = runs.map(({ results }) => results.filter((result) => result.collective === collective));
  const all = own.flat();
  // A line's label has what sets it apart, and the heading has the rest.
  const fields = SERIES_FIELDS.filter((field) => field !== 'collective');
  const varying = fields.filter((field) => all.some((result) => result[field] !== all[0][field]));
  const series = new Map<string, Series>();
  for (const [run, results] of own.entries()) {
    for (const result of results) {
      const label = [runs.length > 1 && runs[run].name, describeSeries(result, varying)]
        .filter(Boolean)
        .join(': ');
      const key = `${run} ${label}`;
      if (!series.has(key)) series.set(key, { label: label || collective, results: [] });
      series.get(key)?.results.push(result);
    }
  }
  const linesOf = (field: 'timeUs' | 'busbwGBps'): Line[] =>
    [...series.values()].map(({ label, results }) => ({
      label,
      points: results.map((result) => [result.bytes, result[field]]),
    }));
  const numbers = figures([...series.values()]);
  const plots = plot([
    { title: 'Latency', unit: 'µs', scale: 'log', lines: linesOf('timeUs') },
    { title: 'Bus bandwidth', unit: 'GB/s', scale: 'linear', lines: linesOf('busbwGBps') },
  ]);
  return markup`<h2>${collective}</h2>
<p>${describeSeries(
    all[0],
    fields.filter((field) => !varying.includes(field)),
  )}</p>
${all.some(({ wrong }) => wrong) ? markup`<p class="wrong">Some results were wrong.</p>` : ''}
${all.some(({ bytes }) => bytes > 0) ? markup`${plots}<details><summary>Figures</summary>${numbers}</details>` : numbers}
`;
}

export function toReport(runs: readonly NamedRun[]): string {
  const collectives = new Set(runs.flatMap(({ results }) => results.map(({ collective }) => collective)));
  const setups = runs.map(({ name, setup: { date, ranks, hosts, cpu, ringwire, node, settings } }) => [
    ...[name, date.slice(0, 16).replace('T', ' '), ranks, hosts, cpu, ringwire, node, settings],
  ]);
  return markup`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>ringwire bench</title>
<style>${STYLE}</style>
<h1>ringwire bench</h1>
${table(['run', 'date (UTC)', 'ranks', 'hosts', 'CPU of rank 0', 'ringwire', 'Node.js', 'settings'], setups, 'runs')}
<p>Latency is the slowest rank's mean time for one call. Point at a dot for its value.</p>
${[...collectives].map((collective) => section(collective, runs))}</html>
`.source;
}
