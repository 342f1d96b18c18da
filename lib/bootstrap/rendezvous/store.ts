import { hostname } from 'node:os';

import { messageOf, RingwireError } from '../../errors.js';
import type { Settings } from '../../settings.js';
import { CommandQueue } from '../deadline.js';
import { LOOPBACK, type RendezvousLauncher } from '../detect-launcher.js';
import { commandFailure, type KeyValueStore, missingValue } from '../key-value-store.js';
import { Channel, keysOf, type Reply, type Request } from './channel.js';
import { bindMeetingPoint, loopbackOf, portsOf, reachRankZero } from './meeting-point.js';
import { sharedSecret } from './secret.js';
import { RendezvousServer } from './server.js';

/** Rank 0 keeps a fence's deadline, since it knows who is missing. This is time for its verdict to arrive. */
const VERDICT_MS = 2000;
const RIVAL_MS = 1000;

/** The store of a job without PMI: a connection to rank 0. */
export class RendezvousStore implements KeyValueStore {
  readonly name = 'rendezvous';
  readonly jobId: string;
  readonly rank: number;
  readonly size: number;
  private readonly commands: CommandQueue;

  private constructor(
    launcher: RendezvousLauncher,
    private readonly channel: Channel<Request, Reply>,
    private readonly server: RendezvousServer | undefined,
    private readonly timeoutMs: number,
  ) {
    ({ job: this.jobId, rank: this.rank, size: this.size } = launcher);
    this.commands = new CommandQueue(timeoutMs + VERDICT_MS);
  }

  static async open(launcher: RendezvousLauncher, settings: Settings): Promise<RendezvousStore> {
    const { rank, size, host, job } = launcher;
    const secret = sharedSecret(process.env);
    const keys = keysOf(secret.value, job);
    const ports = portsOf(launcher, settings.portRange);

    const join = async (
      at: string,
      initTimeoutMs: number,
      server?: RendezvousServer,
    ): Promise<RendezvousStore> => {
      const connection = await reachRankZero({
        launcher: { ...launcher, host: at },
        ports,
        key: keys.handshake,
        secretSource: secret.source,
        settings: { ...settings, initTimeoutMs },
      });
      const store = new RendezvousStore(launcher, new Channel(connection, keys), server, initTimeoutMs);
      await store.ask({ op: 'hello', rank, size, host: process.env.NODE_NAME || hostname() });
      return store;
    };
    if (rank !== 0) return join(host, settings.initTimeoutMs);

    const here = loopbackOf(host) ?? LOOPBACK;
    const socket = bindMeetingPoint(host, ports);
    if (socket === undefined) {
      // If a job with the same secret is forming there, this job's ranks could end up in it. A second rank 0 stops it.
      (await join(here, RIVAL_MS).catch(() => undefined))?.abort('another job uses the same port.');
      const remedy = launcher.port
        ? 'Give this job a free port of its own'
        : 'Set another RINGWIRE_PORT_RANGE';
      const message = `Rank 0 cannot listen on ${hostname()}: port ${ports.join(', ')} is in use. ${remedy}.`;
      throw new RingwireError('ERR_BOOTSTRAP', message, [0]);
    }
    const server = new RendezvousServer(socket, size, keys, settings);
    return join(here, settings.initTimeoutMs, server).catch(async (error: unknown) => {
      server.fail(messageOf(error), [0]);
      throw RingwireError.from((await server.ended)!);
    });
  }

  async put(name: string, value: Uint8Array): Promise<void> {
    await this.ask({ op: 'put', name, value });
  }

  async fence(): Promise<void> {
    await this.ask({ op: 'fence', timeoutMs: this.timeoutMs });
  }

  async get(rank: number, name: string): Promise<Uint8Array> {
    const { value } = await this.ask({ op: 'get', rank, name });
    if (!value) throw missingValue(rank, name);
    return value;
  }

  async finalize(): Promise<void> {
    await this.ask({ op: 'finalize' });
    await this.channel.close();
    const { server } = this;
    // The others may still be reading from this rank's store.
    const fault = server && (await this.commands.run('the other ranks to finish init()', () => server.ended));
    if (fault) throw RingwireError.from(fault);
  }

  abort(reason: string): void {
    this.server?.fail(`Rank 0 on ${hostname()} gave up: ${reason}`, [0]);
    this.channel.send({ op: 'abort', reason });
    void this.channel.close();
  }

  private async ask(request: Request): Promise<Reply> {
    try {
      return await this.commands.run(`rank 0 to answer a ${request.op}`, async () => {
        this.channel.send(request);
        const reply = await this.channel.receive().catch((error: unknown) => {
          throw commandFailure('Rank 0 left before the job had formed', messageOf(error), [0]);
        });
        if (reply.fault) throw RingwireError.from(reply.fault);
        return reply;
      });
    } catch (error) {
      await this.channel.close();
      throw error;
    }
  }
}
