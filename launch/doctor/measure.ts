/** Times one link. One end leads, and the other does as it is told. */
import type { Communicator } from '../../lib/index.js';

const ROUND_TRIPS = 100;
const FIRST_BYTES = 2 ** 16;
const BUFFER_BYTES = 2 ** 22;
const MOST_BYTES = 2 ** 28;
/** Transfers grow until they take this long, so that a slow link takes no longer than a fast one. */
const SAMPLE_MS = 20;
const SAMPLES = 3;

export class LinkMeter {
  private readonly buffer: Uint8Array;
  /** How many bytes follow it. -1 asks for a bare answer, and 0 ends a turn. */
  private readonly order = new Float64Array(1);

  constructor(private readonly comm: Communicator) {
    this.buffer = new Uint8Array(BUFFER_BYTES);
  }

  /** The best that the link to `peer` does, since whatever else runs can only make it look worse. */
  lead(peer: number): { latencyUs: number; bytesPerSecond: number } {
    let quickest = Infinity;
    for (let trip = 0, spent = 0; trip < ROUND_TRIPS && spent < 10 * SAMPLE_MS; trip++) {
      const ms = this.time(peer, -1);
      quickest = Math.min(quickest, ms);
      // The first waits for the peer, and opens the link.
      if (trip >= SAMPLES) spent += ms;
    }
    let best = 0;
    for (let bytes = FIRST_BYTES, samples = 0; samples < SAMPLES; samples++) {
      const ms = this.time(peer, bytes);
      best = Math.max(best, (1000 * bytes) / ms);
      if (ms < SAMPLE_MS && bytes < MOST_BYTES) [bytes, samples] = [4 * bytes, -1];
    }
    this.comm.sendSync(this.order.fill(0), peer);
    return { latencyUs: Number((500 * quickest).toPrecision(3)), bytesPerSecond: Math.round(best) };
  }

  follow(peer: number): void {
    while (this.comm.recvSync(this.order, peer)[0] !== 0) {
      for (const piece of this.pieces(this.order[0])) this.comm.recvSync(piece, peer);
      this.comm.sendSync(this.order, peer);
    }
  }

  private time(peer: number, bytes: number): number {
    const start = performance.now();
    this.comm.sendSync(this.order.fill(bytes), peer);
    for (const piece of this.pieces(bytes)) this.comm.sendSync(piece, peer);
    this.comm.recvSync(this.order, peer);
    return performance.now() - start;
  }

  private *pieces(bytes: number): Generator<Uint8Array> {
    for (let left = bytes; left > 0; left -= BUFFER_BYTES) yield this.buffer.subarray(0, left);
  }
}
