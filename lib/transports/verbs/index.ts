import type { Settings } from '../../settings.js';
import type { Transport } from '../link.js';

/** What a rank's card says of its RDMA ports. Its size does not depend on the job's. */
export type VerbsCard = Record<string, never>;

/** This host's usable ports, or why there are none, with the remedy. */
export function probeVerbs(settings: Settings): VerbsCard | string {
  return `this build has no verbs transport (transport is ${settings.transport})`;
}

export const verbs: Transport = {
  negotiate: () => Promise.reject(new Error('this build has no verbs transport')),
  open: () => {
    throw new Error('this build has no verbs transport');
  },
  discard: () => undefined,
};
