import type { Settings } from '../../settings.js';

/** The partition and the quality of service that a rank's queue pairs use. */
export interface Service {
  /** Looked up by its low 15 bits. Undefined for the first key in the port's table. */
  readonly pkey: number | undefined;
  readonly serviceLevel: number;
  readonly trafficClass: number;
  /** The most, in bytes. */
  readonly mtu: number;
}

/** The only place that reads these settings. It is called on the main thread and on the control thread. */
export function serviceOf({ pkey, serviceLevel = 0, trafficClass, mtu }: Settings): Service {
  return { pkey, serviceLevel, trafficClass, mtu };
}
