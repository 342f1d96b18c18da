/** A tuning file holds the choices that measured best on one layout of ranks. `ringwire bench --tune` writes it. */
import { createHash } from 'node:crypto';

import { COLLECTIVES, type Collective } from './algorithms/plan.js';
import { ALGORITHM_NAMES, type AlgorithmName, ALGORITHMS } from './algorithms/select.js';
import { RingwireError } from './errors.js';
import { byteSize, flag, integer, type Kind, oneOf, text } from './setting-kinds.js';
import { type FileFormat, formatVersioned, readVersioned } from './versioned-file.js';

/** What measurements depend on. The same on every rank. */
export interface TunedLayout {
  readonly ranks: number;
  readonly hosts: number;
  readonly mostRanksOnHost: number;
  readonly transport: string;
  readonly crowded: boolean;
  readonly slotBytes: number;
}

/** For calls whose largest buffer is within the limits, which are inclusive. */
export interface TunedRow {
  readonly collective: Collective;
  readonly minBytes: number;
  readonly maxBytes: number;
  readonly algorithm: AlgorithmName;
  readonly sliceBytes: number;
}

export interface Tuning {
  readonly file: string;
  /** Of the contents, wherever the file is and however it is spaced. */
  readonly digest: string;
  readonly layout: TunedLayout;
  readonly rows: readonly TunedRow[];
}

const positive = integer(1, 2 ** 24);
const limit = integer(0, Number.MAX_SAFE_INTEGER);
const slice = byteSize(8, 2 ** 24, 8);
const collective: Kind<Collective> = {
  expected: oneOf(COLLECTIVES).expected,
  parse: (value) => COLLECTIVES.find((name) => name === value),
};

const TUNING_FILE: FileFormat = {
  format: 'ringwire-tuning',
  version: 1,
  madeBy: 'ringwire bench --tune FILE',
  shape: {
    layout: {
      ranks: positive,
      hosts: positive,
      mostRanksOnHost: positive,
      transport: text,
      crowded: flag,
      slotBytes: slice,
    },
    rows: [
      { collective, minBytes: limit, maxBytes: limit, algorithm: oneOf(ALGORITHM_NAMES), sliceBytes: slice },
    ],
  },
};

export function createTuning(file: string, layout: TunedLayout, rows: readonly TunedRow[]): Tuning {
  for (const [index, row] of rows.entries()) {
    const problem =
      (!(row.algorithm in ALGORITHMS[row.collective]) &&
        `${row.collective} has no algorithm ${row.algorithm}`) ||
      (row.sliceBytes > layout.slotBytes && 'sliceBytes is above layout.slotBytes') ||
      (row.minBytes > row.maxBytes && 'minBytes is above maxBytes');
    if (problem) throw new RingwireError('ERR_CONFIG', `Cannot use ${file}: in rows[${index}], ${problem}.`);
  }
  const digest = createHash('sha256')
    .update(JSON.stringify([layout, rows]))
    .digest('hex')
    .slice(0, 16);
  return { file, digest, layout, rows };
}

export function formatTuning({ layout, rows }: Tuning): string {
  return formatVersioned(TUNING_FILE, { layout, rows });
}

/** The setting's value is the file's contents, so that they are what ranks compare. */
export const tuningFile: Kind<Tuning> = {
  expected: `the path of a file from \`${TUNING_FILE.madeBy}\``,
  parse(value) {
    if (typeof value !== 'string') return (value as Partial<Tuning>).digest ? (value as Tuning) : undefined;
    const { layout, rows } = readVersioned(value, TUNING_FILE) as Tuning;
    return createTuning(value, layout, rows);
  },
  identify: ({ digest }) => `a file with digest ${digest}`,
};

export function describeLayout(layout: TunedLayout): string {
  const { ranks, hosts, mostRanksOnHost, transport, crowded, slotBytes } = layout;
  const place = hosts === 1 ? 'one host' : `${hosts} hosts (up to ${mostRanksOnHost} on each)`;
  return `${ranks} ranks on ${place}${crowded ? ' that share cores' : ''}, over ${transport} with slots of ${slotBytes} bytes`;
}

export function describeTuning({ file, digest, layout, rows }: Tuning): string {
  return `${file}: ${rows.length} ${rows.length === 1 ? 'row' : 'rows'} for ${describeLayout(layout)}, digest ${digest}`;
}

/** Undefined unless the tuning was measured on this layout. */
export function rowsFor(tuning: Tuning, layout: TunedLayout): readonly TunedRow[] | undefined {
  return describeLayout(tuning.layout) === describeLayout(layout) ? tuning.rows : undefined;
}

export function misfit({ file, layout }: Tuning, actual: TunedLayout): RingwireError {
  const message =
    `The tuning file ${file} was measured on ${describeLayout(layout)}, but this job has ${describeLayout(actual)}. ` +
    `Run \`${TUNING_FILE.madeBy}\` as this job is run, or unset tuning (RINGWIRE_TUNING).`;
  return new RingwireError('ERR_CONFIG', message);
}

export function findRow(
  rows: readonly TunedRow[] | undefined,
  name: Collective,
  bytes: number,
): TunedRow | undefined {
  return rows?.find((row) => row.collective === name && row.minBytes <= bytes && bytes <= row.maxBytes);
}
