import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';

import { ControlClient } from '../control/client.js';
import { RingwireError, toFault } from '../errors.js';
import { termsWith, transportWith } from '../group-spec.js';
import { Job } from '../job.js';
import { log } from '../log.js';
import { pack, unpack } from '../msgpack.js';
import { native } from '../native/core.js';
import type { Settings } from '../settings.js';
import { unmetTransport } from '../transports/index.js';
import { type Standing, unreachableRanks } from '../transports/verbs/fabric/standing.js';
import { type Card, createCard, topologyOf } from './card.js';
import { joinLate } from './join-late.js';
import type { KeyValueStore, Placement } from './key-value-store.js';
import { openStore } from './open-store.js';
import { cardsToRead, parentOf } from './roster.js';

const SECRET_BYTES = 32;
/** Lets the program report the error before the launcher ends it. */
const ABORT_DELAY_MS = 1000;

/** The last fence, which also tells each rank that all the others listen. Ring neighbours' RDMA endpoints go with it. */
async function exchangeEndpoints(store: KeyValueStore, job: Job, settings: Settings): Promise<void> {
  const { cards, member } = job;
  const spec = job.specify('', [...cards.keys()], settings);
  const { ring, ringPosition, size } = topologyOf(cards);
  const neighbours = new Set([1, size - 1].map((step) => ring[(ringPosition[member] + step) % size]));
  const halves = new Map<number, unknown>();
  const refusal = unmetTransport(settings, cards) ?? unreachableRanks(settings, cards);
  for (const peer of refusal ? [] : neighbours) {
    const half = transportWith(spec, peer).prepare?.(termsWith(spec, peer));
    if (half) halves.set(peer, half.local);
    if (half) await store.put(`endpoint-${peer}`, pack(half.endpoint));
  }
  await store.fence();
  for (const [peer, local] of halves) {
    // A peer that has none disagrees on the settings, which opening the link reports.
    const endpoint = await store.get(peer, `endpoint-${member}`).catch(() => undefined);
    if (endpoint) job.prearranged.set(peer, { local, endpoint: unpack(endpoint) });
    else transportWith(spec, peer).abandon?.(local);
  }
}

async function meet(
  store: KeyValueStore,
  settings: Settings,
  opened: number[],
  control: ControlClient,
  standing: Standing | undefined,
): Promise<Job> {
  const { rank, size } = store;
  const { card, sockets } = createCard(settings, opened, standing);
  if (settings.debug)
    log(`rank ${rank} of ${size}, by ${store.name} (job ${store.jobId}): ${JSON.stringify(card)}`);
  await store.put('card', pack(card));
  if (rank === 0) await store.put('secret', randomBytes(SECRET_BYTES));
  await store.fence();

  const secret = Uint8Array.from(await store.get(0, 'secret'));
  const cards = new Map([[rank, card]]);
  for (const other of cardsToRead(rank, size))
    cards.set(other, unpack(await store.get(other, 'card')) as Card);
  // The control thread owns the sockets from here on.
  opened.length = 0;
  const job = new Job(
    rank,
    await control
      .ask('enrol', { member: rank, size, secret, settings, sockets, cards })
      .catch(async (error: unknown) => {
        // A parent on this machine can only have ended, perhaps for another rank's death. The launcher may know whose.
        if (rank > 0 && cards.get(parentOf(rank))!.machineKey === card.machineKey)
          await Promise.race([store.fence(), sleep(ABORT_DELAY_MS)]);
        throw error;
      }),
    control,
  );
  if (rank === 0) await control.ask('publish', [...job.cards.keys()]);
  await exchangeEndpoints(store, job, settings);
  return job;
}

/** A world of one needs a control thread only if others may join it. */
async function standAlone(settings: Settings, opened: number[], standing?: Standing): Promise<Job> {
  const { card, sockets } = createCard(settings, opened, standing);
  if (settings.joinFile === undefined) return new Job(0, [card], undefined);
  const control = new ControlClient();
  const secret = randomBytes(SECRET_BYTES);
  opened.length = 0;
  await control.ask('enrol', { member: 0, size: 1, secret, settings, sockets, cards: new Map([[0, card]]) });
  await control.ask('publish', [0]);
  return new Job(0, [card], control);
}

/** Finds the launcher, meets the other ranks, and leaves the launcher again. */
export async function joinJob(settings: Settings, placement: Placement, standing?: Standing): Promise<Job> {
  const running = await joinLate(settings, standing);
  if (running) return running;
  const store = await openStore(settings, placement);
  const opened: number[] = [];
  try {
    const alone = !store || store.size === 1;
    if (alone && settings.debug)
      log(`a world of one, ${store ? `by ${store.name}` : 'as there is no launcher'}`);
    const job = alone
      ? await standAlone(settings, opened, standing)
      : await meet(store, settings, opened, new ControlClient(), standing);
    await store?.finalize();
    return job;
  } catch (error) {
    const fault = toFault(error, 'ERR_BOOTSTRAP', 'The job could not start', store ? [store.rank] : []);
    setTimeout(() => store?.abort(fault.message), ABORT_DELAY_MS).unref();
    throw error instanceof RingwireError ? error : RingwireError.from(fault);
  } finally {
    for (const socket of opened) native.release(socket);
  }
}
