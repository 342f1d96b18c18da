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
import { isOverdue } from './deadline.js';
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
  const refusal = unmetTransport(settings, cards) ?? unreachableRanks(settings, cards);
  for (const peer of refusal ? [] : neighbours) {
    const half = transportWith(spec, peer).prepare?.(termsWith(spec, peer));
    if (half) job.prearranged.set(peer, { local: half.local, endpoint: undefined });
    if (half) await store.put(`endpoint-${peer}`, pack(half.endpoint));
  }
  await store.fence();
  for (const [peer, { local }] of job.prearranged) {
    // A peer that has none disagrees on the settings, which opening the link reports.
    const endpoint = await store.get(peer, `endpoint-${member}`).catch(() => undefined);
    if (endpoint) job.prearranged.set(peer, { local, endpoint: unpack(endpoint) });
    else abandonLink(job, settings, peer);
  }
}

function abandonLink(job: Job, settings: Settings, peer: number): void {
  transportWith(job.specify('', [...job.cards.keys()], settings), peer).abandon?.(
    job.prearranged.get(peer)!.local,
  );
  job.prearranged.delete(peer);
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
  return new Job(
    rank,
    await control
      .enrol({ member: rank, size, secret, settings, sockets, cards }, opened)
      .catch(async (error: unknown) => {
        // A parent on this machine that is out of reach has ended, perhaps for another rank's death. The launcher may know whose.
        if (rank > 0 && !isOverdue(error) && cards.get(parentOf(rank))!.machineKey === card.machineKey)
          await Promise.race([store.fence(), sleep(ABORT_DELAY_MS)]);
        throw error;
      }),
    control,
  );
}

async function standAlone(
  settings: Settings,
  opened: number[],
  control: ControlClient | undefined,
  standing: Standing | undefined,
): Promise<Job> {
  const { card, sockets } = createCard(settings, opened, standing);
  const cards = new Map([[0, card]]);
  await control?.enrol(
    { member: 0, size: 1, secret: randomBytes(SECRET_BYTES), settings, sockets, cards },
    opened,
  );
  return new Job(0, [card], control);
}

/** Finds the launcher, meets the other ranks, and leaves the launcher again. */
export async function joinJob(settings: Settings, placement: Placement, standing?: Standing): Promise<Job> {
  const running = await joinLate(settings, standing);
  if (running) return running;
  const store = await openStore(settings, placement);
  const opened: number[] = [];
  let control: ControlClient | undefined;
  let job: Job | undefined;
  try {
    const alone = !store || store.size === 1;
    if (alone && settings.debug)
      log(`a world of one, ${store ? `by ${store.name}` : 'as there is no launcher'}`);
    if (alone) {
      // A world of one needs a control thread only if others may join it.
      if (settings.joinFile !== undefined) control = new ControlClient();
      job = await standAlone(settings, opened, control, standing);
    } else job = await meet(store, settings, opened, (control = new ControlClient()), standing);
    if (job.member === 0) await control?.ask('publish', [...job.cards.keys()]);
    if (!alone) await exchangeEndpoints(store, job, settings);
    await store?.finalize();
    return job;
  } catch (error) {
    const fault = toFault(error, 'ERR_BOOTSTRAP', 'The job could not start', store ? [store.rank] : []);
    await control?.abandon();
    if (job) {
      opened.push(job.heap.file);
      for (const peer of job.prearranged.keys()) abandonLink(job, settings, peer);
    }
    setTimeout(() => store?.abort(fault.message), ABORT_DELAY_MS).unref();
    throw error instanceof RingwireError ? error : RingwireError.from(fault);
  } finally {
    for (const socket of opened) native.release(socket);
  }
}
