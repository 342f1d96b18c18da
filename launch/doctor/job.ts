/** The part that needs other ranks. Each host's first rank speaks for it. */
import { type Communicator, init } from '../../lib/index.js';
import { variableOf } from '../../lib/settings.js';
import { examineHost, type HostReport } from './host.js';
import { LinkMeter } from './measure.js';
import { type LinkReport, type Pair, scheduleRounds } from './survey.js';

/** Someone is waiting for the answer. */
const PATIENCE_MS = 60_000;

/** With these the doctor would join the real job, or write over its files. */
const NOT_FOR_THE_DOCTOR = ['joinFile', 'role', 'trace'];

export interface Findings {
  readonly hosts: HostReport[];
  readonly links: LinkReport[];
}

/** The first two ranks of each host that has two. */
function pairsWithinHosts(comm: Communicator, localRanks: Int32Array): Pair[] {
  const firsts = new Map<string, number>();
  return [...localRanks].flatMap((localRank, rank): Pair[] => {
    const host = comm.hostOf(rank);
    if (localRank === 0) firsts.set(host, rank);
    const first = firsts.get(host);
    if (localRank !== 1 || first === undefined) return [];
    firsts.delete(host);
    return [[first, rank]];
  });
}

/** Returns the links in which this rank is the first. */
function measure(comm: Communicator, pairs: readonly Pair[], withinHost: boolean): LinkReport[] {
  const own = pairs.filter((pair) => pair.includes(comm.rank));
  return own.flatMap(([first, second]) => {
    const meter = new LinkMeter(comm);
    if (comm.rank === second) {
      meter.follow(first);
      comm.sendObjectSync(meter.lead(first).bytesPerSecond, first);
      return [];
    }
    const { latencyUs, bytesPerSecond } = meter.lead(second);
    meter.follow(second);
    return {
      ranks: [first, second],
      hosts: [comm.hostOf(first), comm.hostOf(second)],
      ...{ withinHost, transport: comm.transportTo(second), latencyUs },
      bytesPerSecond: [bytesPerSecond, comm.recvObjectSync<number>(second)],
    } satisfies LinkReport;
  });
}

/** Up a binomial tree, so that no rank needs a link to every host. The first leader ends with everything. */
function collect(comm: Communicator, leaders: readonly number[], own: Findings): Findings {
  const place = leaders.indexOf(comm.rank);
  let { hosts, links } = own;
  for (let step = 1; step < leaders.length; step *= 2) {
    if (place & step) return (comm.sendObjectSync({ hosts, links }, leaders[place - step]), own);
    if (place + step >= leaders.length) continue;
    const more = comm.recvObjectSync<Findings>(leaders[place + step]);
    [hosts, links] = [hosts.concat(more.hosts), links.concat(more.links)];
  }
  return { hosts, links };
}

/** Connects the ranks and measures their links. Rank 0 gets the findings. */
export async function examineJob(
  environment: NodeJS.ProcessEnv,
): Promise<{ ranks: number; findings?: Findings }> {
  for (const name of NOT_FOR_THE_DOCTOR) delete process.env[variableOf(name)];
  const comm = await init({
    initTimeoutMs: process.env.RINGWIRE_INIT_TIMEOUT_MS || PATIENCE_MS,
    timeoutMs: process.env.RINGWIRE_TIMEOUT_MS || PATIENCE_MS,
  });
  try {
    const localRanks = await comm.allgather(Int32Array.of(comm.localRank));
    const leaders = [...localRanks.keys()].filter((rank) => localRanks[rank] === 0);
    const links = measure(comm, pairsWithinHosts(comm, localRanks), true);
    for (const pairs of scheduleRounds(leaders)) {
      await comm.barrier();
      links.push(...measure(comm, pairs, false));
    }
    // Only now, so that the error counters include this traffic.
    const findings =
      comm.localRank === 0 ? collect(comm, leaders, { hosts: [examineHost(environment)], links }) : undefined;
    await comm.barrier();
    return { ranks: comm.size, findings: comm.rank === 0 ? findings : undefined };
  } finally {
    await comm.close();
  }
}
