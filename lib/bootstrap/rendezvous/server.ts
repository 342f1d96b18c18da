import { errnoOf, type Fault, listRanks, toFault } from '../../errors.js';
import { Listener } from '../../net/listener.js';
import type { Settings } from '../../settings.js';
import { RAISE_DEADLINE, startTimer } from '../deadline.js';
import { keyOf } from '../pmi-encoding.js';
import { Channel, type Hello, type Keys, type Reply, type Request } from './channel.js';

type Client = Channel<Reply, Request>;

const TWO_JOBS =
  'Give each process its own rank and the same size. If two jobs share this address, give each its own port.';

/** The store of a job without PMI. It lives in rank 0, and every rank is its client. */
export class RendezvousServer {
  /** Resolves when every rank has finalised, or with the fault that ended the job. */
  readonly ended: Promise<Fault | undefined>;
  private onEnd!: (fault: Fault | undefined) => void;
  private listener: Listener | undefined;
  private readonly clients = new Set<Client>();
  private readonly hosts = new Map<number, string>();
  private readonly values = new Map<string, Uint8Array>();
  private readonly fenced = new Map<number, Client>();
  private readonly timers: NodeJS.Timeout[] = [];
  private finalised = 0;
  private over = false;

  constructor(
    socket: number,
    private readonly size: number,
    keys: Keys,
    settings: Settings,
  ) {
    this.ended = new Promise((resolve) => (this.onEnd = resolve));
    this.listener = new Listener(socket, {
      unix: false,
      backlog: settings.listenBacklog,
      key: keys.handshake,
      onConnection: (connection) => {
        connection.failAfterSilence(settings.hostSilenceMs);
        void this.serve(new Channel(connection, keys));
      },
      onError: (error) => {
        if (errnoOf(error) !== 'EMFILE') return;
        this.end(toFault(error, 'ERR_BOOTSTRAP', `Rank 0 needs a descriptor for each of ${size} ranks`, [0]));
      },
    });
  }

  fail(message: string, ranks: readonly number[]): void {
    this.end({ code: 'ERR_BOOTSTRAP', message, ranks });
  }

  private async serve(client: Client): Promise<void> {
    this.clients.add(client);
    let hello: Hello | undefined;
    try {
      hello = (await client.receive()) as Hello;
      this.admit(hello);
      for (let request: Request = hello; !this.over; request = await client.receive()) {
        this.answer(hello.rank, request, client);
        if (request.op === 'finalize') break;
      }
    } catch {
      if (hello) {
        const { rank, host } = hello;
        this.fail(`Rank ${rank} on ${host} left before the job had formed. Look for its error.`, [rank]);
      }
    }
    this.clients.delete(client);
    await client.close();
  }

  /** Either of two claimants may be the stranger, so neither is kept. */
  private admit({ rank, size, host }: Hello): void {
    const rival = this.hosts.get(rank);
    if (size !== this.size) {
      this.fail(`Rank ${rank} on ${host} expects ${size} ranks, and rank 0 ${this.size}. ${TWO_JOBS}`, [
        rank,
      ]);
    } else if (rival !== undefined) {
      this.fail(`Two processes, on ${rival} and ${host}, both claim rank ${rank}. ${TWO_JOBS}`, [rank]);
    }
    this.hosts.set(rank, host);
    // The port is free for the next job as early as can be.
    if (this.hosts.size === this.size) this.stopListening();
  }

  private answer(rank: number, request: Request, client: Client): void {
    switch (request.op) {
      case 'hello':
        return client.send({});
      case 'put':
        this.values.set(keyOf(rank, request.name), request.value);
        return client.send({});
      case 'get':
        return client.send({ value: this.values.get(keyOf(request.rank, request.name)) });
      case 'fence':
        return this.fence(rank, client, request.timeoutMs);
      case 'abort':
        return this.fail(`Rank ${rank} on ${this.hosts.get(rank)} gave up: ${request.reason}`, [rank]);
      case 'finalize':
        client.send({});
        this.clients.delete(client);
        if (++this.finalised === this.size) this.end(undefined);
    }
  }

  private fence(rank: number, client: Client, timeoutMs: number): void {
    this.fenced.set(rank, client);
    this.timers.push(startTimer(timeoutMs, () => this.expire(timeoutMs)));
    if (this.fenced.size < this.size) return;
    this.timers.splice(0).forEach(clearTimeout);
    for (const waiting of this.fenced.values()) waiting.send({});
    this.fenced.clear();
  }

  private expire(timeoutMs: number): void {
    const late = Array.from({ length: this.size }, (_, rank) => rank).filter(
      (rank) => !this.fenced.has(rank),
    );
    const absent = late.filter((rank) => !this.hosts.has(rank));
    const what = absent.length
      ? `${listRanks(absent)} of ${this.size} never came. Check that they started, can reach rank 0 and have its secret.`
      : `${listRanks(late)} of ${this.size} came but went no further. Check whether they are stopped or busy.`;
    this.fail(`After ${timeoutMs / 1000} s, ${what} ${RAISE_DEADLINE}`, absent.length ? absent : late);
  }

  private stopListening(): void {
    this.listener?.close();
    this.listener = undefined;
  }

  private end(fault: Fault | undefined): void {
    if (this.over) return;
    this.over = true;
    this.stopListening();
    this.timers.forEach(clearTimeout);
    const closing = [...this.clients].map((client) => {
      if (fault) client.send({ fault });
      return client.close();
    });
    void Promise.all(closing).then(() => this.onEnd(fault));
  }
}
