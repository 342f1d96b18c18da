import { joinJob } from './bootstrap/join.js';
import type { Placement } from './bootstrap/key-value-store.js';
import { Communicator } from './communicator.js';
import { RingwireError } from './errors.js';
import { layoutOf } from './group-spec.js';
import type { Job } from './job.js';
import { log } from './log.js';
import { resolveSettings, type SettingOptions, type Settings } from './settings.js';
import { successorOf } from './succession.js';
import { unmetTransport } from './transports/index.js';
import { namesFabric, unreachableRanks } from './transports/verbs/fabric/standing.js';
import { describeTuning, misfit, type TunedLayout } from './tuning.js';

export type InitOptions = SettingOptions & Placement;

let joining: Promise<Job> | undefined;
let progress: Settings['progress'] | undefined;
let worlds = 0;

function explain(comm: Communicator, slotBytes: number): void {
  const transports = Array.from(
    { length: comm.size },
    (_, peer) => peer !== comm.rank && comm.transportTo(peer),
  );
  const peers = [...new Set(transports)]
    .filter((name) => name !== false)
    .map((name) => `${name} to ${transports.filter((other) => other === name).length}`);
  const { tuning } = comm.settings;
  const settings = { ...comm.settings, tuning: tuning && describeTuning(tuning) };
  const place = `rank ${comm.rank} of ${comm.size} (${comm.localRank} of ${comm.localSize} on ${comm.hostOf(comm.rank)})`;
  log(
    `${place}: ${peers.join(', ') || 'no'} peers, slices of ${slotBytes} bytes, settings ${JSON.stringify(settings)}`,
  );
}

/** For a process that has joined a running job: waits until the ranks there regroup with it. */
async function takePlace(job: Job, settings: Settings): Promise<Communicator> {
  if (worlds > 1) {
    const message =
      'A process that joins a running job can call init() only once. Use split() for more communicators.';
    throw new RingwireError('ERR_CONFIG', message);
  }
  const { group, decision, cards } = await job.control!.ask('awaitAdmission');
  decision.members.forEach((member, rank) => job.laterCards.set(member, cards[rank]));
  return new Communicator(job, job.specify(successorOf(group), decision.members, settings), []);
}

/**
 * Joins the job and returns a communicator of all its ranks. With no launcher, that is a world of one.
 * Every rank must call it. A later call makes another communicator, with settings of its own.
 */
export async function init(options: InitOptions = {}): Promise<Communicator> {
  const { rank, size, address, ...settingOptions } = options;
  const given = resolveSettings({ ...settingOptions, progress: options.progress ?? progress });
  const { settings, standing } = namesFabric(given)
    ? (await import('./transports/verbs/fabric/index.js')).applyFabric(given)
    : { settings: given, standing: undefined };
  if (settings.progress !== (progress ??= settings.progress)) {
    const message = `The first init() fixed progress as ${progress} for this process. Ask for ${settings.progress} there.`;
    throw new RingwireError('ERR_CONFIG', message);
  }
  joining ??= joinJob(settings, { rank, size, address }, standing)
    .then((job) => job.startEngine(settings))
    .catch((error: unknown) => {
      joining = progress = undefined;
      throw error;
    });
  const job = await joining;
  const id = `world${++worlds}`;
  if (job.cards.length === 0) return takePlace(job, settings);
  const unmet = unmetTransport(settings, job.cards) ?? unreachableRanks(settings, job.cards);
  if (unmet) throw unmet;

  const recorder = settings.trace === undefined ? undefined : await job.openTrace(settings.trace);
  const spec = job.specify(id, [...job.cards.keys()], settings, 0);
  const comm = new Communicator(job, spec);
  if (settings.debug) explain(comm, spec.slotBytes);
  try {
    // Its links join all ranks, and opening a link compares the settings of its ends.
    await comm.barrier({ timeoutMs: settings.initTimeoutMs });
    if (settings.tuning && !spec.tuned) throw misfit(settings.tuning, layoutOf(settings, job.cards));
    await recorder?.begin();
  } catch (error) {
    await comm.close();
    throw error;
  }
  return comm;
}

/** After `init()`. */
export async function layoutOfJob(settings: Settings): Promise<TunedLayout> {
  return layoutOf(settings, (await joining!).cards);
}
