import { ibverbs } from '../../native/verbs.js';
import type { LinkTerms } from '../link.js';
import { explainRegistration, warnOnce } from './explain.js';
import { Limit } from './layout.js';

/** Finds the keys of `alloc` memory. An array is registered when a link first uses it, and until it is collected. */
export class ArrayKeys {
  /** After `find`: the local key on each rail, and from `Limit.Rails` the remote ones. */
  readonly keys = new Uint32Array(2 * Limit.Rails);

  constructor(
    private readonly bundle: number,
    private readonly terms: LinkTerms,
  ) {}

  /** Whether the adapters can reach this memory, and it is long enough for that to pay. */
  find(address: number, bytes: number): boolean {
    const { heapBounds, settings, self } = this.terms;
    if (bytes < Limit.DirectBytes || address < heapBounds[0] || address >= heapBounds[1]) return false;
    try {
      return ibverbs().arrayKeys(this.bundle, address, bytes, settings.relaxedOrdering, this.keys);
    } catch (error) {
      const cause = explainRegistration(error, (error as { bytes?: number }).bytes ?? bytes);
      warnOnce(
        `On ${self.hostName}, an array from alloc() will be copied through slots: ${cause}.`,
        'arrays',
      );
      return false;
    }
  }
}
