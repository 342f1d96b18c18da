import { fstatSync } from 'node:fs';
import type { Readable, Writable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';

const NEWLINE = 0x0a;
/** A longer line is passed on in parts, so that output without newlines cannot fill the memory. */
const MAX_LINE_BYTES = 16 * 2 ** 20;
const ABANDONED_CHECK_MS = 250;

/** One of the launcher's own streams. No two writers ever share a line of it. */
export class Sink {
  private midLine: object | undefined;

  constructor(private readonly stream: Writable) {}

  /** Resolves once the bytes have left, or have failed to. */
  write(writer: object, tag: string, bytes: Buffer): Promise<void> {
    const lead = this.midLine === writer ? '' : `${this.midLine ? '\n' : ''}${tag}`;
    this.midLine = bytes.at(-1) === NEWLINE ? undefined : writer;
    // Latin-1 maps every byte to itself.
    const text = bytes.toString('latin1');
    const tagged = tag ? text.replace(/\n(?!$)/g, `\n${tag}`) : text;
    return new Promise((resolve) => this.stream.write(lead + tagged, 'latin1', () => resolve()));
  }
}

export interface Sinks {
  readonly stdout: Sink;
  readonly stderr: Sink;
}

/** After `2>&1` both are one sink, or a full pipe would let one cut into the other's line. */
export function openSinks(): Sinks {
  const [out, err] = [fstatSync(1), fstatSync(2)];
  const stdout = new Sink(process.stdout);
  return { stdout, stderr: out.dev === err.dev && out.ino === err.ino ? stdout : new Sink(process.stderr) };
}

/**
 * Passes a rank's stream on in whole lines, no faster than the sink takes them. A daemon that the rank
 * started may hold the stream open for ever, so soon after the rank has gone, it ends when it is found empty.
 */
export async function forwardLines(
  source: Readable,
  sink: Sink,
  tag: string,
  rankHasGone: () => boolean,
): Promise<void> {
  let held: Buffer[] = [];
  let heldBytes = 0;
  let writing = false;
  let checks = 0;
  let received = 0;
  const endIfEmpty = async (): Promise<void> => {
    const before = received;
    // The loop polls the stream between a timer and this.
    await setImmediate();
    if (received === before && source.readableLength === 0) source.push(null);
  };
  const watch = setInterval(() => {
    if (rankHasGone() && !writing && ++checks > 2) void endIfEmpty();
  }, ABANDONED_CHECK_MS);

  for await (const chunk of source as AsyncIterable<Buffer>) {
    received++;
    const end = chunk.lastIndexOf(NEWLINE) + 1 || (heldBytes > MAX_LINE_BYTES ? chunk.length : 0);
    if (end > 0) {
      writing = true;
      await sink.write(source, tag, Buffer.concat([...held, chunk.subarray(0, end)]));
      writing = false;
      held = [];
      heldBytes = 0;
    }
    held.push(chunk.subarray(end));
    heldBytes += chunk.length - end;
  }
  clearInterval(watch);
  if (heldBytes > 0) await sink.write(source, tag, Buffer.concat(held));
}
