import { readStamp } from './signature.js';
import { Header, type Stamp, writeStamp } from './transports/link.js';

const enum Page {
  Records = 128,
  Words = Records * Header.Words,
}

/** The reader takes no lock, so a record carries a checksum that a half-written or empty one fails. */
function checksum(stamp: Stamp): number {
  return ~(
    Math.imul(stamp.call, 0x9e3779b1) ^
    stamp.shape ^
    Math.imul(stamp.count, 31) ^
    (stamp.root << 7) ^
    stamp.digest
  );
}

/** A communicator's latest collectives, in memory that the control thread can read while the rank is busy. */
export class CallHistory {
  constructor(readonly words = new Int32Array(new SharedArrayBuffer(Page.Words * 4))) {}

  /** Returns the call's checksum. */
  start(stamp: Stamp): number {
    const at = (stamp.call & (Page.Records - 1)) * Header.Words;
    writeStamp(this.words, at, stamp);
    return (this.words[at] = checksum(stamp));
  }

  /** Oldest first. */
  recent(): Stamp[] {
    const words = this.words.slice();
    const stamps = [];
    for (let at = 0; at < Page.Words; at += Header.Words) {
      const stamp = readStamp(words, at);
      if (words[at] === checksum(stamp)) stamps.push(stamp);
    }
    return stamps.sort((a, b) => (a.call - b.call) | 0);
  }
}
