import type { Duplex } from 'node:stream';

const LENGTH_DIGITS = 6;

type Fields = Record<string, string | number | undefined>;
type Respond = (fields?: Fields) => void;

function parse(body: string): Record<string, string | undefined> {
  const fields = [...body.matchAll(/([^=;]+)=((?:[^;]|;;)*);/g)];
  return Object.fromEntries(fields.map(([, name, value]) => [name, value.replaceAll(';;', ';')]));
}

function frame(fields: Fields): string {
  const body = Object.entries(fields)
    .map(([name, value]) => (value === undefined ? '' : `${name}=${String(value).replaceAll(';', ';;')};`))
    .join('');
  return String(body.length).padEnd(LENGTH_DIGITS) + body;
}

/** The launcher's side of PMI-2, for the ranks of one job. */
export class PmiServer {
  private readonly values = new Map<string | undefined, string | undefined>();
  private readonly fenced = new Map<number, Respond>();
  /** Why no fence can complete any more. */
  private broken: Fields | undefined;

  constructor(
    readonly jobId: string,
    readonly size: number,
    private readonly onAbort: (rank: number) => void,
  ) {}

  serve(rank: number, socket: Duplex): void {
    let unread = '';
    let greeted = false;
    // A rank that dies resets its socket. Its exit is what gets reported.
    socket.on('error', () => undefined);
    socket.setEncoding('latin1').on('data', (text: string) => {
      unread += text;
      if (!greeted) {
        if (!unread.includes('\n')) return;
        unread = unread.slice(unread.indexOf('\n') + 1);
        greeted = true;
        socket.write('cmd=response_to_init pmi_version=2 pmi_subversion=0 rc=0\n');
      }
      while (unread.length >= LENGTH_DIGITS) {
        const end = LENGTH_DIGITS + Number(unread.slice(0, LENGTH_DIGITS));
        if (!(end > LENGTH_DIGITS)) return void socket.destroy();
        if (unread.length < end) return;
        const command = parse(unread.slice(LENGTH_DIGITS, end));
        unread = unread.slice(end);
        this.answer(rank, command, (fields) =>
          socket.write(frame({ cmd: `${command.cmd}-response`, rc: 0, ...fields }), 'latin1'),
        );
      }
    });
  }

  /** Fails the fences that would wait for a rank which can no longer come. */
  loseRank(rank: number, how: string): void {
    this.broken ??= { rc: 1, errmsg: `rank ${rank} ${how}`, culprit: rank };
    this.releaseFence(this.broken);
  }

  private answer(rank: number, command: Record<string, string | undefined>, respond: Respond): void {
    switch (command.cmd) {
      case 'fullinit':
        return respond({ 'pmi-version': 2, 'pmi-subversion': 0, rank, size: this.size, appnum: 0 });
      case 'job-getid':
        return respond({ jobid: this.jobId });
      case 'kvs-put':
        this.values.set(command.key, command.value);
        return respond();
      case 'kvs-fence':
        this.fenced.set(rank, respond);
        if (this.broken || this.fenced.size === this.size) this.releaseFence(this.broken);
        return;
      case 'kvs-get': {
        const value = this.values.get(command.key);
        return respond({ found: value === undefined ? 'FALSE' : 'TRUE', value });
      }
      case 'abort':
        this.loseRank(rank, `gave up: ${command.msg}`);
        return this.onAbort(rank);
      case 'finalize':
        return respond();
      default:
        return respond({ rc: 1, errmsg: 'ringwire run does not serve this command' });
    }
  }

  private releaseFence(fields: Fields | undefined): void {
    for (const respond of this.fenced.values()) respond(fields);
    this.fenced.clear();
  }
}
