import { RingwireError } from '../errors.js';
import { log } from '../log.js';
import type { Settings } from '../settings.js';
import { detectLauncher } from './detect-launcher.js';
import type { KeyValueStore, Placement } from './key-value-store.js';
import { launcherOf } from './placement.js';
import { Pmi2Store } from './pmi2-store.js';

/** Joins the job that this process belongs to. Undefined means that it is a world of one. */
export async function openStore(
  settings: Settings,
  placement: Placement,
): Promise<KeyValueStore | undefined> {
  const launcher = launcherOf(placement) ?? detectLauncher(process.env);
  if (settings.debug) log(`started by ${launcher.name}; bootstrap: ${launcher.kind}`);
  switch (launcher.kind) {
    case 'none':
      return undefined;
    case 'pmi2':
      return Pmi2Store.open(launcher, settings.initTimeoutMs);
    case 'pmix':
    case 'rendezvous':
      throw new RingwireError('ERR_BOOTSTRAP', `${launcher.name} is not supported yet. Use ringwire run.`);
    case 'unusable':
      throw new RingwireError('ERR_BOOTSTRAP', `Cannot join the job (${launcher.name}). ${launcher.problem}`);
  }
}
