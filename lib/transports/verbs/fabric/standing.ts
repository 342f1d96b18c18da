/** What a virtual fabric means for a whole job. Pure, and free of the XML parser. */
import type { Card } from '../../../bootstrap/card.js';
import { listRanks, RingwireError } from '../../../errors.js';
import type { Settings } from '../../../settings.js';
import { chooseTransport } from '../../index.js';

/** A rank's place in a virtual fabric: that of its port with the fewest rights. */
export interface Standing {
  readonly fabric: string;
  readonly membership: 'full' | 'limited' | 'none';
  readonly rack: string | undefined;
}

export function namesFabric({ fabricConfig, virtualFabric }: Settings): boolean {
  return (fabricConfig ?? virtualFabric) !== undefined;
}

/** Any two ranks may come to need a link, so one pair that the fabric would keep apart is a reason to refuse. */
export function unreachableRanks(settings: Settings, cards: readonly Card[]): RingwireError | undefined {
  const { virtualFabric } = settings;
  const withMembership = (kind: Standing['membership']): number[] =>
    [...cards.keys()].filter((rank) => {
      const { standing, verbs } = cards[rank];
      return typeof verbs === 'object' && standing?.fabric === virtualFabric && standing?.membership === kind;
    });
  /** If the first needs verbs for none of the others, then they are all on its host. */
  const partnerOf = (first: number | undefined, others: Iterable<number>): number | undefined =>
    first === undefined
      ? undefined
      : [...others].find(
          (rank) => rank !== first && chooseTransport(settings, cards[first], cards[rank]) === 'verbs',
        );
  const name = (rank: number): string => `rank ${rank} on ${cards[rank].hostName}`;

  const outsiders = withMembership('none');
  if (partnerOf(outsiders.at(0), cards.keys()) !== undefined) {
    const message =
      `The virtual fabric ${virtualFabric} leaves out ${name(outsiders[0])} (in all, ${listRanks(outsiders)}). ` +
      'Choose another fabric or other hosts, or have their ports added to one of its <Member> groups.';
    return new RingwireError('ERR_CONFIG', message, outsiders);
  }
  const limited = withMembership('limited');
  const partner = partnerOf(limited.at(0), limited);
  if (partner === undefined) return undefined;
  const message =
    `In the virtual fabric ${virtualFabric}, ${name(limited[0])} and ${name(partner)} are both limited members, and ` +
    `so cannot reach each other (in all, ${listRanks(limited)}). Choose a fabric in which they are full members.`;
  return new RingwireError('ERR_CONFIG', message, limited);
}
