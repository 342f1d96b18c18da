import { ibverbs, type NativeBundle } from '../../native/verbs.js';
import type { Transport } from '../link.js';
import { createBundle, type Endpoint, type OwnEndpoint, PathBuilder, railsOf } from './endpoint.js';
import { type HeldLink, LinkKeeper } from './link-keeper.js';
import { closeHeldLink, VerbsLink } from './link.js';

export { probeVerbs, type VerbsCard } from './probe.js';

interface Prepared {
  readonly bundle: NativeBundle;
  /** Null for a rail that could not be prepared. It is tried again, and reported, when the link opens. */
  readonly paths: readonly (OwnEndpoint | null)[];
}

export const verbs: Transport<HeldLink> = {
  prepare(terms) {
    const rails = railsOf(terms);
    const bundle = createBundle(rails, terms);
    const paths = rails.map(({ own }, rail) => {
      try {
        return new PathBuilder(bundle, rail, own, terms).create(1);
      } catch {
        return null;
      }
    });
    return {
      local: { bundle, paths } satisfies Prepared,
      endpoint: paths.map((path) => path?.endpoint ?? null),
    };
  },

  abandon(local) {
    ibverbs().release((local as Prepared).bundle.handle);
  },

  async negotiate(connection, _dialer, terms, prearranged) {
    const rails = railsOf(terms);
    const local = prearranged?.local as Prepared | undefined;
    const endpoints = prearranged?.endpoint as readonly (Endpoint | null)[] | undefined;
    const arranged = local?.paths.map((own, rail) => ({
      own: own ?? undefined,
      peer: endpoints?.[rail] ?? undefined,
    }));
    const bundle = local?.bundle ?? createBundle(rails, terms);
    let keeper: LinkKeeper;
    try {
      keeper = new LinkKeeper(bundle, rails, terms, connection);
    } catch (error) {
      ibverbs().release(bundle.handle);
      throw error;
    }
    return keeper.start(arranged ?? []);
  },

  open: (socket, held, terms) => new VerbsLink(socket, held, terms),
  discard: closeHeldLink,
};
