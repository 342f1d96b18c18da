import { RingwireError, toFault } from '../errors.js';
import { log } from '../log.js';
import type { Settings } from '../settings.js';
import { detectLauncher, type Launcher } from './detect-launcher.js';
import type { KeyValueStore, Placement } from './key-value-store.js';
import { launcherOf } from './placement.js';

/** Holds the id of the process that has taken a rank, and that rank's place. */
const CLAIM = '_RINGWIRE_CLAIM';

/** A rank's children inherit its variables. Joining by them would disturb the job, or wait for it in vain. */
function claimFromEnvironment(): Launcher {
  const launcher = detectLauncher(process.env);
  if (!('rank' in launcher)) return launcher;
  const place = JSON.stringify(launcher);
  const [, pid, claimed] = /^(\d+) (.*)$/.exec(process.env[CLAIM] ?? '') ?? [];
  if (claimed === place && Number(pid) !== process.pid) {
    const problem =
      `This process has inherited the variables of rank ${launcher.rank}, which is process ${pid}. ` +
      'A child that is no part of the job calls init({ rank: 0, size: 1 }).';
    return { kind: 'unusable', name: launcher.name, problem };
  }
  process.env[CLAIM] = `${process.pid} ${place}`;
  return launcher;
}

/** Only the store in use is loaded. */
async function storeOf(launcher: Launcher, settings: Settings): Promise<KeyValueStore | undefined> {
  switch (launcher.kind) {
    case 'none':
      return undefined;
    case 'pmi2':
      return (await import('./pmi2-store.js')).Pmi2Store.open(launcher, settings.initTimeoutMs);
    case 'pmix':
      return (await import('./pmix-store.js')).PmixStore.open(launcher, settings.initTimeoutMs);
    case 'rendezvous':
      return (await import('./rendezvous/store.js')).RendezvousStore.open(launcher, settings);
    case 'unusable':
      throw new RingwireError('ERR_BOOTSTRAP', `Cannot join the job (${launcher.name}). ${launcher.problem}`);
  }
}

/** Joins the job that this process belongs to. Undefined means that it is a world of one. */
export async function openStore(
  settings: Settings,
  placement: Placement,
): Promise<KeyValueStore | undefined> {
  const launcher = launcherOf(placement) ?? claimFromEnvironment();
  if (settings.debug) log(`launcher: ${JSON.stringify(launcher)}`);
  try {
    return await storeOf(launcher, settings);
  } catch (error) {
    if (error instanceof RingwireError) throw error;
    throw RingwireError.from(toFault(error, 'ERR_BOOTSTRAP', `Cannot join the job (${launcher.name})`));
  }
}
