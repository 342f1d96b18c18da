import { native } from '../../native/core.js';

/** A peer's `alloc` memory, mapped read-only as far as the peer has lent from it. */
export class PeerHeap {
  private mapping = 0;
  private start = 0;
  private mappedBytes = 0;

  constructor(private readonly file: number) {}

  addressOf(offset: number, bytes: number): number {
    if (offset + bytes > this.mappedBytes) {
      this.unmap();
      const mappedBytes = 2 * native.fileSize(this.file);
      this.mapping = native.map(this.file, mappedBytes, false);
      this.start = native.mappedAddress(this.mapping);
      this.mappedBytes = mappedBytes;
    }
    return this.start + offset;
  }

  close(): void {
    this.unmap();
    native.release(this.file);
  }

  private unmap(): void {
    if (this.mappedBytes > 0) native.release(this.mapping);
    this.mappedBytes = 0;
  }
}
