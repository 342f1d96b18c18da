import { type Addon, loadAddon } from './load.js';

export interface PmixTask {
  readonly task: number;
  readonly bell: number;
}

export interface PmixOutcome {
  readonly error?: string;
  readonly bytes: Buffer;
  readonly number: number;
}

/** See addon/pmix.cc. */
export interface Pmix extends Addon {
  outcome(task: number): PmixOutcome | undefined;
  init(): PmixTask;
  jobSize(): PmixTask;
  put(key: string, value: Uint8Array): PmixTask;
  fence(): PmixTask;
  get(rank: number, key: string): PmixTask;
  abort(reason: string): PmixTask;
  finalize(): PmixTask;
}

let addon: Pmix | undefined;

/** Throws where the addon was not built (MODULE_NOT_FOUND) or libpmix is missing. */
export function libpmix(): Pmix {
  return (addon ??= loadAddon<Pmix>('ringwire_pmix'));
}
