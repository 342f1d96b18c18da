import type { Channel } from '../group-spec.js';
import type { Link } from '../transports/link.js';

/** The way to one peer on one channel: its link once that has opened, and what has crossed it. */
export class Route {
  link: Link | undefined = undefined;
  requested = false;
  troubleReported = false;
  /** The link holds slices that still need this rank. */
  unflushed = false;

  bytesSent = 0;
  bytesReceived = 0;
  slicesSent = 0;
  slicesReceived = 0;
  /** The part of `bytesSent` that was copied through a slot. */
  bytesStaged = 0;

  constructor(
    readonly peer: number,
    readonly channel: Channel,
  ) {}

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
