/** A run's results, and their JSON and CSV files. */
import { stringify } from 'csv-stringify/sync';

import { integer, type Kind, oneOf, text } from '../../lib/setting-kinds.js';
import { type FileFormat, formatVersioned, orNull, readVersioned } from '../../lib/versioned-file.js';

const whole = integer(0, Number.MAX_SAFE_INTEGER);

export const amount: Kind<number> = {
  expected: 'a number that is not negative',
  parse(value) {
    const number = typeof value === 'string' && value.trim() !== '' ? Number(value) : value;
    return Number.isFinite(number) && Number(number) >= 0 ? Number(number) : undefined;
  },
};

export const rootKind: Kind<number | 'rotate'> = {
  expected: 'a rank, or rotate',
  parse: (value) => (value === 'rotate' ? value : whole.parse(value)),
};

/** What tells one line of a plot from another. */
const SERIES = {
  job: orNull(text),
  collective: text,
  ranks: whole,
  transport: text,
  api: text,
  memory: oneOf(['plain', 'alloc']),
  algorithm: orNull(text),
  type: orNull(text),
  op: orNull(text),
  root: orNull(rootKind),
  placement: oneOf(['out', 'in']),
};

const FIELDS = {
  ...SERIES,
  bytes: whole,
  count: whole,
  calls: whole,
  callsPerSample: whole,
  timeUs: amount,
  p50Us: amount,
  p90Us: amount,
  p99Us: amount,
  maxUs: amount,
  slowestRank: whole,
  slowestHost: text,
  algbwGBps: amount,
  busbwGBps: amount,
  wrong: orNull(whole),
};

const SETUP = {
  date: text,
  ringwire: text,
  node: text,
  cpu: text,
  ranks: whole,
  hosts: whole,
  settings: text,
};

type Parsed<Kinds> = { readonly [Field in keyof Kinds]: Kinds[Field] extends Kind<infer T> ? T : never };
export type Result = Parsed<typeof FIELDS>;
export type Setup = Parsed<typeof SETUP>;
export type SeriesField = keyof typeof SERIES;

export interface Run {
  readonly setup: Setup;
  readonly results: readonly Result[];
}

export const SERIES_FIELDS = Object.keys(SERIES) as SeriesField[];

const RESULTS_FILE: FileFormat = {
  format: 'ringwire-bench',
  version: 1,
  madeBy: 'ringwire bench --json FILE',
  shape: { setup: SETUP, results: [FIELDS] },
};

/** Such as "allreduce, 2 ranks, shm, sync, float32, sum, in place". */
export function describeSeries(result: Result, fields: readonly SeriesField[] = SERIES_FIELDS): string {
  const words: Partial<Record<SeriesField, string | null>> = {
    ranks: `${result.ranks} ${result.ranks === 1 ? 'rank' : 'ranks'}`,
    memory: (result.memory === 'alloc') === (result.api === 'alloc') ? null : `${result.memory} memory`,
    algorithm: result.algorithm === 'auto' ? null : result.algorithm,
    root: result.root === null ? null : `root ${result.root}`,
    placement: result.type === null ? null : result.placement === 'in' ? 'in place' : 'out of place',
  };
  const parts = fields.map((field) => (field in words ? words[field] : result[field]));
  return parts.filter((part) => part !== null).join(', ');
}

export function readRun(path: string): Run {
  return readVersioned(path, RESULTS_FILE) as Run;
}

export function toJson(run: Run): string {
  return formatVersioned(RESULTS_FILE, run);
}

export function toCsv({ results }: Run): string {
  return stringify([...results], { header: true, columns: Object.keys(FIELDS), escape_formulas: true });
}
