/** What was built. This needs no addon itself, so it can report that there is none. */
import { errnoOf, messageOf } from '../../lib/errors.js';
import { loadAddon } from '../../lib/native/load.js';

export interface Addons {
  readonly core: string;
  readonly verbs: string;
  readonly pmix: string;
}

export const BUILT = 'built';

function stateOf(target: string): string {
  try {
    loadAddon(target);
    return BUILT;
  } catch (error) {
    return errnoOf(error) === 'MODULE_NOT_FOUND'
      ? 'not built'
      : `built, but does not load (${messageOf(error)})`;
  }
}

export function examineAddons(): Addons {
  return { core: stateOf('ringwire'), verbs: stateOf('ringwire_verbs'), pmix: stateOf('ringwire_pmix') };
}
