import type { Layout } from './layout.js';

/** A stretch of the tensors laid end to end, which one allreduce takes. */
export interface Bucket {
  readonly start: number;
  readonly end: number;
  /** The elements that have not been packed in this step. */
  missing: number;
  /** In this step, the part of the program's own array that is reduced without being packed. */
  borrowed: Float32Array | undefined;
}

export class Buckets {
  readonly all: Bucket[] = [];
  /** By tensor: the buckets that hold a part of it. */
  readonly of: Bucket[][];

  /** A tensor that `standsAlone` shares its buckets with no other. */
  constructor({ starts, shapes }: Layout, length: number, standsAlone: (tensor: number) => boolean) {
    const fences = starts.filter(
      (_, at) => at === shapes.length || standsAlone(at) || (at > 0 && standsAlone(at - 1)),
    );
    let start = 0;
    for (const fence of fences) {
      for (let end; start < fence; start = end) {
        end = Math.min(start + length, fence);
        this.all.push({ start, end, missing: 0, borrowed: undefined });
      }
    }
    let first = 0;
    this.of = shapes.map((_, tensor) => {
      while (this.all[first]?.end <= starts[tensor]) first++;
      let last = first;
      while (this.all[last]?.start < starts[tensor + 1]) last++;
      return starts[tensor] === starts[tensor + 1] ? [] : this.all.slice(first, last);
    });
  }

  reset(): void {
    for (const bucket of this.all) [bucket.missing, bucket.borrowed] = [bucket.end - bucket.start, undefined];
  }
}
