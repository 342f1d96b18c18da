/** Job files, in the syntax of gdsio's. See docs/benchmarking.md. */
import { readFileSync, statSync } from 'node:fs';

import { closest } from 'fastest-levenshtein';

import { ELEMENT_BYTES, TYPE_NAMES } from '../../lib/data-types.js';
import { messageOf } from '../../lib/errors.js';
import { byteSize, flag, integer, type Kind, text } from '../../lib/setting-kinds.js';
import { numberList } from './numa.js';
import { type Options, workloadOf } from './options.js';
import { amount } from './results.js';
import { extentOf } from './trial.js';
import { BYTES, LISTS, MAX_SIZES, refuse, sizesFrom, type Workload } from './workload.js';

const MAX_FILE_BYTES = 2 ** 20;
const MAX_PROBLEMS_SHOWN = 40;

const blockSizes: Kind<readonly number[]> = {
  expected: `a size such as 1M, or first:last:step such as 1M:4M:1M (up to ${MAX_SIZES} sizes)`,
  parse(value) {
    const parts = String(value).split(/\s*:\s*/);
    const [first, last, step] = parts.map((part) => BYTES.parse(part));
    if (first !== undefined && parts.length === 1) return [first];
    if (parts.length !== 3 || first === undefined || last === undefined || !step || first > last)
      return undefined;
    return sizesFrom(first, last, (bytes) => bytes + step);
  },
};

const KEYS = {
  name: text,
  collective: LISTS.operations,
  xfer_type: LISTS.transport,
  bs: blockSizes,
  size: byteSize(1, Number.MAX_SAFE_INTEGER, 1),
  runtime: { ...amount, expected: 'a number of seconds' },
  do_verify: flag,
  fill_random: flag,
  random_seed: integer(0, 2 ** 32 - 1),
  refill_buffer: flag,
  start_offset: byteSize(0, 2 ** 30, 1),
  unaligned_random: flag,
  skip_bufregister: flag,
  numa_node: integer(0, 1023),
  ranks: numberList,
};

/** gdsio's own keys, and why each has no meaning here. */
const FOREIGN_KEYS = new Map([
  ...['directory', 'filename', 'rdma_url'].map((key) => [key, 'is for storage'] as const),
  ...['gpu_dev_id', 'enable_nvlinks', 'mem_type'].map((key) => [key, 'is for a GPU'] as const),
  ['rw', 'is for storage (`collective` names the call)'],
  ['num_threads', 'is for storage (`ranks` says who takes part)'],
]);

type Key = keyof typeof KEYS;
type Values = { [Name in Key]?: (typeof KEYS)[Name] extends Kind<infer T> ? T : never };

interface Section {
  readonly title: string;
  readonly line: number;
  readonly values: Values;
  readonly lines: Partial<Record<Key, number>>;
}

function assign({ values, lines }: Section, content: string, line: number, env: NodeJS.ProcessEnv): void {
  const equals = content.indexOf('=');
  if (equals < 1) refuse(`expected key=value or [section], not ${JSON.stringify(content.slice(0, 60))}`);
  const name = content.slice(0, equals).trim().toLowerCase();
  if (FOREIGN_KEYS.has(name)) refuse(`${name} ${FOREIGN_KEYS.get(name)}, so remove it`);
  if (!Object.hasOwn(KEYS, name))
    refuse(
      `${JSON.stringify(name.slice(0, 60))} is not a key. Did you mean ${closest(name.slice(0, 60), Object.keys(KEYS))}?`,
    );
  const key = name as Key;
  if (lines[key]) refuse(`${key} is already set on line ${lines[key]}`);
  const given = content
    .slice(equals + 1)
    .trim()
    .replace(/^(["'])(.*)\1$/, '$2')
    .replace(/\$(?:\{(\w+)\}|(\w+))/g, (_, braced?: string, bare?: string) => {
      const variable = String(braced ?? bare);
      return (
        (Object.hasOwn(env, variable) && env[variable]?.trim()) ||
        refuse(`the variable ${variable} is not set`)
      );
    });
  const value = KEYS[key].parse(given);
  if (value === undefined)
    refuse(`${key} must be ${KEYS[key].expected}, not ${JSON.stringify(given.slice(0, 60))}`);
  Object.assign(values, { [key]: value });
  lines[key] = line;
}

/** Reports every bad line at once. */
function readSections(source: string, file: string, env: NodeJS.ProcessEnv): Section[] {
  const sections = new Map<string, Section>();
  const problems: string[] = [];
  let section: Section | undefined;
  for (const [index, whole] of source.split(/\r\n?|\n/).entries()) {
    const [line, content] = [index + 1, whole.split(/(?:^|\s)#/, 1)[0].trim()];
    try {
      if (content.startsWith('[') && content.endsWith(']')) {
        const title = content.slice(1, -1).trim();
        const earlier = sections.get(title.toLowerCase());
        sections.set(title.toLowerCase(), (section = { title, line, values: {}, lines: {} }));
        if (!/^(global$|job)/i.test(title))
          refuse(`a section is [global] or [job...], not ${content.slice(0, 60)}`);
        if (earlier) refuse(`[${title}] is already on line ${earlier.line}`);
      } else if (content) {
        assign(section ?? refuse('expected [global] or [job...] first'), content, line, env);
      }
    } catch (error) {
      if (problems.push(`${file}:${line}: ${messageOf(error)}`) === MAX_PROBLEMS_SHOWN) break;
    }
  }
  if (problems.length > 0) refuse(`The job file cannot be run:\n${problems.join('\n')}`);
  return [...sections.values()];
}

function toWorkload(
  job: Section,
  global: Section | undefined,
  file: string,
  options: Options,
  size: number,
): Workload {
  const values = { ...global?.values, ...job.values };
  const where = (key: Key): string => `${file}:${job.lines[key] ?? global?.lines[key] ?? job.line}`;
  const { ranks, runtime, start_offset: startOffset = 0 } = values;
  const outsider = ranks?.find((rank) => rank >= size);
  if (outsider !== undefined)
    refuse(`${where('ranks')}: ranks has ${outsider}, but the last rank is ${size - 1}.`);

  let base: Workload;
  try {
    const [operations, transport] = [
      values.collective ?? options.operations,
      values.xfer_type ?? options.transport,
    ];
    base = workloadOf({ placement: 'out', ...options, operations, transport });
  } catch (error) {
    refuse(`${where('collective')}: ${messageOf(error)}`);
  }
  for (const { type } of base.variants) {
    const width = ELEMENT_BYTES[TYPE_NAMES.indexOf(type)];
    if (startOffset % width)
      refuse(`${where('start_offset')}: start_offset must be a multiple of ${width} for ${type}.`);
  }
  const sizes = values.bs ?? base.sizes;
  const empty = base.variants.find(
    (variant) => extentOf(variant, sizes[0], ranks?.length ?? size).bytes === 0,
  );
  if (empty && values.size && !runtime)
    refuse(
      `${where('size')}: size is never reached, since ${empty.operation} with bs=${sizes[0]} moves nothing. Give runtime.`,
    );
  return {
    ...base,
    name: [global?.values.name, job.values.name ?? job.title].filter(Boolean).join('/'),
    sizes,
    total:
      values.size || runtime ? { bytes: values.size, ms: runtime ? runtime * 1000 : undefined } : undefined,
    checks: values.do_verify === undefined ? base.checks : values.do_verify ? base.checks || 1 : 0,
    registered: values.skip_bufregister === undefined ? undefined : !values.skip_bufregister,
    startOffset,
    unaligned: values.unaligned_random ?? false,
    fillRandom: values.fill_random ?? false,
    refill: values.refill_buffer ?? false,
    seed: values.random_seed ?? 0,
    ranks,
    numaNode: values.numa_node,
    lines: { transport: where('xfer_type'), numaNode: where('numa_node') },
  };
}

/** `options` give what the file leaves out. `size` is the number of ranks. */
export function readJobFile(file: string, options: Options, size: number, env = process.env): Workload[] {
  let source: string;
  try {
    const stats = statSync(file);
    if (!stats.isFile() || stats.size > MAX_FILE_BYTES) throw new Error('it must be a file of at most 1 MiB');
    source = new TextDecoder().decode(readFileSync(file));
  } catch (error) {
    refuse(`Cannot read the job file ${file}: ${messageOf(error)}.`);
  }
  const sections = readSections(source, file, env);
  const global = sections.find(({ title }) => title.toLowerCase() === 'global');
  const jobs = sections.filter((section) => section !== global);
  if (jobs.length === 0) refuse(`${file} has no [job...] section.`);
  // Baselines and plots tell jobs apart by name.
  const names = new Map<string | undefined, number>();
  return jobs.map((job) => {
    const workload = toWorkload(job, global, file, options, size);
    const uses = (names.get(workload.name) ?? 0) + 1;
    names.set(workload.name, uses);
    return uses === 1 ? workload : { ...workload, name: `${workload.name} (${uses})` };
  });
}
