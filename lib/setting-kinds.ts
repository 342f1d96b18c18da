/** A kind of value that a setting takes, from a program or from the environment. */
export interface Kind<T> {
  /** Completes "must be ...". */
  readonly expected: string;
  /** Returns undefined for a bad value. */
  parse(value: unknown): T | undefined;
  /** What ranks compare, where that is not the value's JSON. */
  identify?(value: T): string;
}

export interface Setting<T> {
  readonly kind: Kind<NonNullable<T>>;
  readonly fallback: T;
  /** Every rank must have the same value. */
  readonly wire?: boolean;
}

export function setting<T, F extends T | undefined>(
  kind: Kind<T & {}>,
  fallback: F,
  flags: { wire?: boolean } = {},
): Setting<T | (F & undefined)> {
  return { kind, fallback: fallback, ...flags };
}

export function oneOf<const T extends string>(choices: readonly T[]): Kind<T> {
  return {
    expected: `one of ${choices.join(', ')}`,
    parse: (value) => choices.find((choice) => typeof value === 'string' && choice === value.toLowerCase()),
  };
}

export function integer(min: number, max: number): Kind<number> {
  return {
    expected: `a whole number from ${min} to ${max}`,
    parse(value) {
      const number = typeof value === 'string' && /^(\d+|0x[\da-f]+)$/i.test(value) ? Number(value) : value;
      return Number.isInteger(number) && Number(number) >= min && Number(number) <= max
        ? Number(number)
        : undefined;
    },
  };
}

/** Reads sizes such as 4096, 64K, 8MiB and 1g, in powers of 1024. */
export function parseBytes(text: string): number | undefined {
  const match = /^(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?$/i.exec(text);
  const bytes = match && Number(match[1]) * 1024 ** ' kmgt'.indexOf(match[2]?.toLowerCase() ?? ' ');
  return Number.isSafeInteger(bytes) ? Number(bytes) : undefined;
}

export function byteSize(min: number, max: number, multiple: number): Kind<number> {
  return {
    expected: `a multiple of ${multiple} bytes from ${min} to ${max} (K and M suffixes work)`,
    parse(value) {
      const bytes = integer(min, max).parse(typeof value === 'string' ? parseBytes(value) : value);
      return bytes !== undefined && bytes % multiple === 0 ? bytes : undefined;
    },
  };
}

export const flag: Kind<boolean> = {
  expected: 'true or false (1 or 0)',
  parse(value) {
    if (/^(1|true|yes|on)$/i.test(String(value))) return true;
    return /^(0|false|no|off)$/i.test(String(value)) ? false : undefined;
  },
};

export const text: Kind<string> = {
  expected: 'a string that is not empty',
  parse: (value) => (typeof value === 'string' && value !== '' ? value : undefined),
};

export const names: Kind<readonly string[]> = {
  expected: 'a list of names (separated by commas in a string)',
  parse(value) {
    const list: unknown = typeof value === 'string' ? value.split(/\s*,\s*/) : value;
    return Array.isArray(list) && list.length > 0 && list.every((name) => text.parse(name))
      ? (list as string[])
      : undefined;
  },
};

export const portRange: Kind<readonly [first: number, last: number]> = {
  expected:
    'a range such as 15000-17000, clear of the privileged ports (0-1023) and the ephemeral ones (32768-60999)',
  parse(value) {
    const ends: unknown = typeof value === 'string' ? value.split(/\s*-\s*/) : value;
    if (!Array.isArray(ends) || ends.length !== 2) return undefined;
    const [first, last] = ends.map((end) => integer(1024, 65535).parse(end));
    if (first === undefined || last === undefined || first > last) return undefined;
    return last < 32768 || first > 60999 ? [first, last] : undefined;
  },
};
