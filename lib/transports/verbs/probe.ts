import { hostname } from 'node:os';

import { errnoOf, messageOf, RingwireError } from '../../errors.js';
import { log } from '../../log.js';
import { native } from '../../native/core.js';
import { ibverbs } from '../../native/verbs.js';
import type { Settings } from '../../settings.js';
import { type CardPort, type Choice, choosePorts, isNamed, type Wishes } from './choice.js';
import { warnOnce } from './explain.js';
import { listPorts, type Port, portName } from './ports.js';
import { serviceOf } from './service.js';

/** What a rank's card says of its RDMA ports. Its size does not depend on the job's. */
export interface VerbsCard {
  readonly ports: readonly CardPort[];
}

export function wishesOf(settings: Settings): Wishes {
  return { devices: settings.devices, gidIndex: settings.gidIndex, pkey: serviceOf(settings).pkey };
}

/** This host's ports, and which of them these settings choose. It reads only sysfs. */
export function surveyPorts(settings: Settings): Choice & { readonly ports: readonly Port[] } {
  const ports = listPorts({ cores: native.allowedCores(), gidIndex: settings.gidIndex });
  return { ports, ...choosePorts(ports, wishesOf(settings)) };
}

/** Why the addon cannot be loaded, if it cannot. */
function loadFailure(): string | undefined {
  try {
    ibverbs();
    return undefined;
  } catch (error) {
    return errnoOf(error) === 'MODULE_NOT_FOUND'
      ? 'ringwire was built without verbs (install libibverbs-dev or rdma-core-devel, then run `npm rebuild ringwire`)'
      : `the verbs addon does not load: ${messageOf(error)} (install libibverbs on this host)`;
  }
}

function openFailure(device: string): string | undefined {
  try {
    ibverbs().release(ibverbs().openDevice(device));
    return undefined;
  } catch (error) {
    return `${device} cannot be opened: ${messageOf(error)} (install its provider, as in ibverbs-providers, and give this process /dev/infiniband)`;
  }
}

/**
 * This host's usable ports, or why there are none, with the remedy. Settings that this host's ports cannot
 * meet are an error, so that a typing mistake does not quietly move a job to TCP.
 */
export function probeVerbs(settings: Settings): VerbsCard | string {
  if (settings.transport === 'shm' || settings.transport === 'tcp')
    return `the first init() of its process had transport ${settings.transport}, and so did not look for RDMA ports`;
  const { ports, chosen, refused } = surveyPorts(settings);
  if (settings.debug && ports.length > 0)
    log(`RDMA ports of ${hostname()}: ${JSON.stringify({ chosen, refused })}`);
  if (ports.length === 0)
    return 'it has no RDMA device in /sys/class/infiniband (load the driver of its adapter)';
  const unknown = settings.devices?.find((name) => !ports.some((port) => isNamed(port, name)));
  if (unknown) {
    const message = `The setting devices names ${unknown}, but ${hostname()} has only ${ports.map(portName).join(', ')}.`;
    throw new RingwireError('ERR_CONFIG', message);
  }
  if (chosen.length === 0) {
    if (choosePorts(ports, {}).chosen.length === 0) return refused.slice(0, 2).join('; ');
    const fabric = settings.virtualFabric ? ` for the virtual fabric ${settings.virtualFabric}` : '';
    throw new RingwireError(
      'ERR_CONFIG',
      `No RDMA port of ${hostname()} meets the settings${fabric}: ${refused.join('; ')}.`,
    );
  }
  const notLoaded = loadFailure();
  const failures = chosen.map(({ device }) => notLoaded ?? openFailure(device));
  const usable = chosen.filter((_, i) => failures[i] === undefined);
  if (usable.length > 0) {
    return {
      ports: usable.map(({ device, port, network, distance }) => ({ device, port, network, distance })),
    };
  }
  // With transport set to verbs, init() fails with the same words.
  if (settings.transport === 'auto')
    warnOnce(`${hostname()} has an active RDMA port but will use TCP: ${failures[0]}.`);
  return String(failures[0]);
}
