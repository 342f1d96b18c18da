/** The JSON files that ringwire writes and reads back. Each begins with its format's name and version. */
import { readFileSync } from 'node:fs';
import { inspect } from 'node:util';

import { messageOf, RingwireError } from './errors.js';
import type { Kind } from './setting-kinds.js';

/** What a value must be: a kind, a list of one shape, or an object of shapes. Other fields are dropped. */
export type Shape = Kind<unknown> | readonly [Shape] | { readonly [field: string]: Shape };

export interface FileFormat {
  readonly format: string;
  readonly version: number;
  /** The command that makes such a file. */
  readonly madeBy: string;
  readonly shape: { readonly [field: string]: Shape };
}

export function orNull<T>(kind: Kind<T>): Kind<T | null> {
  return {
    expected: `${kind.expected}, or null`,
    parse: (value) => (value === null ? null : kind.parse(value)),
  };
}

function conform(value: unknown, shape: Shape, path: string): unknown {
  const wrong = (expected: string): never => {
    const found = inspect(value, { depth: 0, maxStringLength: 40, maxArrayLength: 4, breakLength: Infinity });
    throw new Error(`${path} must be ${expected}, not ${found}`);
  };
  if (Array.isArray(shape)) {
    if (!Array.isArray(value)) return wrong('a list');
    return value.map((item, index) => conform(item, shape[0] as Shape, `${path}[${index}]`));
  }
  if ('parse' in shape) {
    const { expected, parse } = shape as { expected: string; parse: (value: unknown) => unknown };
    const parsed = parse(value);
    return parsed === undefined ? wrong(expected) : parsed;
  }
  if (typeof value !== 'object' || value === null) return wrong('an object');
  return Object.fromEntries(
    Object.entries<Shape>(shape as Record<string, Shape>).map(([field, inner]) => [
      field,
      conform((value as Record<string, unknown>)[field], inner, path ? `${path}.${field}` : field),
    ]),
  );
}

/** Throws ERR_CONFIG, naming the file, unless it is whole and of this format and version. */
export function readVersioned(path: string, { format, version, madeBy, shape }: FileFormat): unknown {
  try {
    const file = JSON.parse(new TextDecoder().decode(readFileSync(path))) as Record<string, unknown> | null;
    if (file?.format !== format) throw new Error(`its format is not ${format}`);
    if (file.version !== version)
      throw new Error(`it has version ${inspect(file.version)}, and this ringwire reads version ${version}`);
    return conform(file, shape, '');
  } catch (error) {
    throw new RingwireError(
      'ERR_CONFIG',
      `Cannot use ${path}: ${messageOf(error)}. \`${madeBy}\` makes such a file.`,
    );
  }
}

export function formatVersioned({ format, version }: FileFormat, contents: object): string {
  return `${JSON.stringify({ format, version, ...contents }, undefined, 2)}\n`;
}
