import { createRequire } from 'node:module';
import { inspect } from 'node:util';

import { ALGORITHM_NAMES } from './algorithms/select.js';
import { RingwireError } from './errors.js';
import { log } from './log.js';
import {
  byteSize,
  flag,
  integer,
  names,
  oneOf,
  portRange,
  type Setting,
  setting,
  text,
} from './setting-kinds.js';
import { VERBS_SETTINGS } from './transports/verbs/settings.js';
import { tuningFile } from './tuning.js';

export const TRANSPORTS = ['shm', 'tcp', 'verbs'] as const;
export type TransportName = (typeof TRANSPORTS)[number];

const milliseconds = integer(1, Number.MAX_SAFE_INTEGER);

/** Each row is an option of `init()` and a variable: `sliceSize` is `RINGWIRE_SLICE_SIZE`. See docs/settings.md. */
export const SETTINGS = {
  transport: setting(oneOf(['auto', ...TRANSPORTS]), 'auto', { wire: true }),
  algorithm: setting(oneOf(ALGORITHM_NAMES), undefined, { wire: true }),
  sliceSize: setting(byteSize(8, 2 ** 24, 8), undefined, { wire: true }),
  tuning: setting(tuningFile, undefined, { wire: true }),
  reproducible: setting(flag, false, { wire: true }),
  progress: setting(oneOf(['inline', 'thread']), 'inline'),
  timeoutMs: setting(milliseconds, 30 * 60_000),
  warnAfterMs: setting(milliseconds, 60_000),
  initTimeoutMs: setting(milliseconds, 10 * 60_000),
  hostSilenceMs: setting(integer(1000, 3_600_000), 20_000),
  interfaces: setting(names, undefined),
  portRange: setting(portRange, undefined),
  listenBacklog: setting(integer(1, 65535), 1024),
  hostId: setting(text, undefined),
  quorum: setting(oneOf(['majority', 'survivors']), 'majority'),
  joinFile: setting(text, undefined),
  role: setting(oneOf(['rank', 'spare', 'replacement']), 'rank'),
  remoteJoiners: setting(flag, false),
  replacementWaitMs: setting(integer(0, Number.MAX_SAFE_INTEGER), 30_000),
  trace: setting(text, undefined, { wire: true }),
  debug: setting(flag, false),
  ...VERBS_SETTINGS,
};

type Table = typeof SETTINGS;
export type Settings = { readonly [Name in keyof Table]: Table[Name]['fallback'] };
export type SettingOptions = { readonly [Name in keyof Table]?: Settings[Name] | string };

/** Variables that are not settings. The secret stays out of the table so that nothing prints it. */
const OTHER_VARIABLES = ['RINGWIRE_SECRET'];

const ROWS = Object.entries<Setting<unknown>>(SETTINGS);

export function variableOf(name: string): string {
  return `RINGWIRE_${name.replace(/[A-Z]/g, '_$&').toUpperCase()}`;
}

/** Loaded only for a mistake: the first import of a CommonJS package costs each thread several milliseconds. */
function closest(word: string, known: string[]): string {
  type Levenshtein = typeof import('fastest-levenshtein');
  return (createRequire(import.meta.url)('fastest-levenshtein') as Levenshtein).closest(word, known);
}

const warnedVariables = new Set<string>();

/** The `RINGWIRE_` variables that mean nothing, each with the nearest that does. */
export function unknownVariables(environment: NodeJS.ProcessEnv): [variable: string, nearest: string][] {
  const known = [...ROWS.map(([name]) => variableOf(name)), ...OTHER_VARIABLES];
  return Object.keys(environment)
    .filter((variable) => variable.startsWith('RINGWIRE_') && !known.includes(variable))
    .map((variable) => [variable, closest(variable, known)]);
}

function warnOfUnknownVariables(environment: NodeJS.ProcessEnv): void {
  for (const [variable, nearest] of unknownVariables(environment)) {
    if (!warnedVariables.has(variable))
      log(`${variable} is not a setting and has no effect. Did you mean ${nearest}?`);
    warnedVariables.add(variable);
  }
}

/** An option wins over its variable. An empty variable counts as unset. */
export function resolveSettings(options: SettingOptions = {}, environment = process.env): Settings {
  for (const name of Object.keys(options)) {
    if (Object.hasOwn(SETTINGS, name)) continue;
    const nearest = closest(name, Object.keys(SETTINGS));
    throw new RingwireError('ERR_CONFIG', `init() has no option ${name}. Did you mean ${nearest}?`);
  }
  warnOfUnknownVariables(environment);
  const entries = ROWS.map(([name, { kind, fallback }]) => {
    const option: unknown = options[name as keyof Table];
    const given = option ?? (environment[variableOf(name)]?.trim() || undefined);
    if (given === undefined) return [name, fallback];
    const value = kind.parse(given);
    if (value !== undefined) return [name, value];
    const source = given === option ? `The option ${name}` : variableOf(name);
    throw new RingwireError('ERR_CONFIG', `${source} must be ${kind.expected}, not ${inspect(given)}.`);
  });
  return Object.fromEntries(entries) as Settings;
}

/** The settings that ranks must agree on, as text. */
export function wireSettings(settings: Settings): Record<string, string> {
  const wire = ROWS.filter(([, row]) => row.wire);
  return Object.fromEntries(
    wire.map(([name, { kind }]) => {
      const value = settings[name as keyof Table];
      return [name, value === undefined ? 'unset' : (kind.identify?.(value) ?? JSON.stringify(value))];
    }),
  );
}
