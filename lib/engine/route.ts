import type { Channel } from '../group-spec.js';
import type { Link } from '../transports/link.js';

/** A counter that began as an integer would make V8 compile the engine anew when it passed 2^31. */
const FLOAT_ZERO = -0;

/** The way to one peer on one channel: its link once that has opened, and what has crossed it. */
export class Route {
  link: Link | undefined = undefined;
  requested = false;
  troubleReported = false;
  /** The link holds slices that still need this rank. */
  unflushed = false;

  bytesSent = FLOAT_ZERO;
  bytesReceived = FLOAT_ZERO;
  slicesSent = FLOAT_ZERO;
  slicesReceived = FLOAT_ZERO;
  /** The part of `bytesSent` that was copied through a slot. */
  bytesStaged = FLOAT_ZERO;

  constructor(
    readonly peer: number,
    readonly channel: Channel,
  ) {}

  counters(): Record<
    'bytesSent' | 'bytesReceived' | 'slicesSent' | 'slicesReceived' | 'bytesStaged',
    number
  > {
    return {
      bytesSent: Math.abs(this.bytesSent),
      bytesReceived: Math.abs(this.bytesReceived),
      slicesSent: Math.abs(this.slicesSent),
      slicesReceived: Math.abs(this.slicesReceived),
      bytesStaged: Math.abs(this.bytesStaged),
    };
  }

  countSent(bytes: number, staged: boolean): void {
    this.slicesSent++;
    this.bytesSent += bytes;
    if (staged) this.bytesStaged += bytes;
  }

  countReceived(bytes: number): void {
    this.slicesReceived++;
    this.bytesReceived += bytes;
  }
}
