import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';

import { ControlClient } from '../control/client.js';
import { jobHasEnded } from '../control/lobby.js';
import { keyOf } from '../control/mesh.js';
import { RingwireError } from '../errors.js';
import { Job } from '../job.js';
import { native } from '../native/core.js';
import { dial } from '../net/dial.js';
import { type Settings, variableOf, wireSettings } from '../settings.js';
import { unmetTransport } from '../transports/index.js';
import type { Standing } from '../transports/verbs/fabric/standing.js';
import { routesTo } from './addresses.js';
import { type Card, createCard } from './card.js';
import { type Invitation, readJoinFile } from './join-file.js';

const LOOK_AGAIN_MS = 100;
/** A joiner picks its own member number, far above those that a launcher gives. */
const MEMBER_NUMBERS = [2 ** 32, 2 ** 48] as const;

async function isRunning({ secret, cards }: Invitation, own: Card, silenceMs: number): Promise<boolean> {
  const found = new AbortController();
  const timer = setTimeout(() => found.abort(), silenceMs);
  const knocks = cards.map(async ([, card]) => {
    const key = keyOf(Buffer.from(secret, 'hex'), card);
    (await dial(routesTo(card, own, false), { key, silenceMs, signal: found.signal })).connection.close();
  });
  const running = await Promise.any(knocks).then(
    () => true,
    () => false,
  );
  clearTimeout(timer);
  found.abort();
  return running;
}

/** Undefined if there is no job, and this process may help to found one. */
async function findJob(path: string, settings: Settings, own: Card): Promise<Invitation | undefined> {
  const deadline = performance.now() + settings.initTimeoutMs;
  for (;;) {
    const invitation = await readJoinFile(path);
    const closed = invitation && !invitation.remote && invitation.cards[0][1].machineKey !== own.machineKey;
    if (invitation && !closed && (await isRunning(invitation, own, settings.hostSilenceMs)))
      return invitation;
    if (settings.role === 'rank') return undefined;
    if (invitation && !closed && settings.role === 'replacement') throw jobHasEnded();
    if (performance.now() > deadline) {
      const why = closed
        ? 'its job runs on one other host, and was not started with remoteJoiners'
        : 'check that the job runs, with the same joinFile';
      throw new RingwireError(
        'ERR_BOOTSTRAP',
        `Found no job to join through ${path} in ${settings.initTimeoutMs} ms: ${why}.`,
      );
    }
    await sleep(LOOK_AGAIN_MS);
  }
}

/** A process that does not fit is turned away here, where it cannot fail the job. */
function checkFit(invitation: Invitation, settings: Settings, own: Card): void {
  for (const [name, value] of Object.entries(wireSettings(settings))) {
    if (invitation.settings[name] === value) continue;
    const message = `The job has ${invitation.settings[name]} for the setting ${name}, but this process has ${value}. Give it the same option or ${variableOf(name)}.`;
    throw new RingwireError('ERR_CONFIG', message);
  }
  const unmet = unmetTransport(settings, [...invitation.cards.map(([, card]) => card), own]);
  if (unmet) throw unmet;
}

/** Becomes a member of the job that the join file leads to, if that is running. It is in no communicator yet. */
export async function joinLate(settings: Settings, standing?: Standing): Promise<Job | undefined> {
  if (settings.joinFile === undefined) {
    if (settings.role === 'rank') return undefined;
    throw new RingwireError(
      'ERR_CONFIG',
      `A ${settings.role} needs the job's joinFile (RINGWIRE_JOIN_FILE).`,
    );
  }
  const opened: number[] = [];
  try {
    const { card, sockets } = createCard(settings, opened, standing);
    const invitation = await findJob(settings.joinFile, settings, card);
    if (!invitation) return undefined;
    checkFit(invitation, settings, card);
    const member = randomInt(...MEMBER_NUMBERS);
    const control = new ControlClient();
    await control.enrol(
      {
        member,
        size: 0,
        secret: Buffer.from(invitation.secret, 'hex'),
        settings: { ...settings, remoteJoiners: invitation.remote },
        sockets,
        cards: new Map([...invitation.cards, [member, card]]),
      },
      opened,
    );
    return new Job(member, [], control);
  } finally {
    for (const socket of opened) native.release(socket);
  }
}
