import type { Place, Problem } from './plan.js';
import { input, output } from './steps.js';

/** Neighbouring chunks that lie in one piece of memory. */
export interface Run {
  /** The first chunk's index. */
  readonly first: number;
  readonly offset: number;
  readonly count: number;
}

/** An array cut into chunks that lie end to end. */
export class Chunks {
  private constructor(
    private readonly parts: number,
    /** Where a chunk begins; given the number of chunks, where the last one ends. */
    readonly offset: (index: number) => number,
  ) {}

  /** `count` elements, shared as evenly as they can be. */
  static split(count: number, parts: number): Chunks {
    return new Chunks(parts, (index) => Math.floor((index * count) / parts));
  }

  /** One chunk for each rank, of the lengths that the call gave. */
  static of({ count, counts, topology }: Problem, lengths = counts): Chunks {
    if (!lengths) return new Chunks(topology.size, (index) => index * count);
    const offsets = [0];
    for (const [index, length] of lengths.entries()) offsets.push(offsets[index] + length);
    return new Chunks(topology.size, (index) => offsets[index]);
  }

  get total(): number {
    return this.offset(this.parts);
  }

  count(index: number): number {
    return this.offset(index + 1) - this.offset(index);
  }

  input(index: number): Place {
    return input(this.offset(index));
  }

  output(index: number): Place {
    return output(this.offset(index));
  }

  /** `length` chunks from `first` on: one run, or two if they wrap round the array's end. */
  runs(first: number, length: number): Run[] {
    const run = (begin: number, end: number): Run => {
      const offset = this.offset(begin);
      return { first: begin, offset, count: this.offset(end) - offset };
    };
    const end = first + length;
    return end <= this.parts ? [run(first, end)] : [run(first, this.parts), run(0, end - this.parts)];
  }
}
