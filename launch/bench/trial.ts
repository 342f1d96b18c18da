import { firstRanks } from '../../lib/algorithms/topology.js';
import { bytesOf, type DataType, ELEMENT_BYTES, isHalf, TYPE_NAMES } from '../../lib/data-types.js';
import type { Communicator, TypedArray } from '../../lib/index.js';
import { type Operation, OPERATIONS, type Seat } from './operations.js';
import { ARRAY_TYPES, hash, Pattern } from './patterns.js';
import type { BufferOptions, Placement, Variant } from './workload.js';

const PAGE_BYTES = 4096;
const UNALIGNED_VIEWS = 16;
/** No result holds it, so an element that a call leaves unwritten is wrong. */
const POISON = 0xa5;

/** One way to make the call. Calls go round these, to vary the root or the arrays' offsets. */
interface Turn {
  readonly seat: Seat;
  readonly data: TypedArray;
  readonly out: TypedArray;
  readonly call: () => unknown;
}

/** As nccl-tests counts: `bytes` is a rank's largest array, and `count` the elements of a chunk where there are chunks. */
export function extentOf(variant: Variant, asked: number, ranks: number): { count: number; bytes: number } {
  const unit =
    ELEMENT_BYTES[TYPE_NAMES.indexOf(variant.type)] * (OPERATIONS[variant.operation].chunked ? ranks : 1);
  const count = variant.operation === 'barrier' ? 0 : Math.floor(asked / unit);
  return { count, bytes: count * unit };
}

export function isRegistered({ api }: Variant, { registered }: BufferOptions): boolean {
  return registered ?? api === 'alloc';
}

/** Memory for every size of a variant. Arrays for each would wait for the collector, and pile up. */
export class Arena {
  private readonly buffers: ArrayBuffer[] = [];

  constructor(
    private readonly allocate: (bytes: number) => ArrayBuffer,
    private readonly capacity: number,
  ) {}

  static for(comm: Communicator, registered: boolean, largest: number, startOffset: number): Arena {
    const allocate = (bytes: number): ArrayBuffer =>
      registered ? comm.alloc(Uint8Array, bytes).buffer : new ArrayBuffer(bytes);
    return new Arena(allocate, Arena.capacityFor(largest, startOffset));
  }

  static capacityFor(largest: number, startOffset: number): number {
    return startOffset + largest + PAGE_BYTES;
  }

  /** Small arrays get a buffer to themselves, as a program's would have. */
  buffer(index: number, bytes: number): ArrayBuffer {
    return bytes <= 2 ** 18 ? this.allocate(bytes) : (this.buffers[index] ??= this.allocate(this.capacity));
  }
}

/** One rank's arrays and calls for one size of a variant. */
export class Trial {
  readonly awaited: boolean;
  readonly calls: readonly (() => unknown)[];
  /** Writes the input of `calls[index]` again. Undefined unless that was asked for. */
  readonly refill: ((index: number) => void) | undefined;
  private readonly operation: Operation;
  private readonly type: DataType;
  private readonly turns: Turn[];
  private checksMade = 0;

  constructor(
    readonly comm: Communicator,
    private readonly variant: Variant,
    count: number,
    placement: Placement,
    private readonly options: BufferOptions,
    arena: Arena,
  ) {
    const { rank, size } = comm;
    const { chunked } = (this.operation = OPERATIONS[variant.operation]);
    const type = (this.type = TYPE_NAMES.indexOf(variant.type));
    const width = ELEMENT_BYTES[type];
    const awaited = (this.awaited = variant.api === 'await' || variant.api === 'thread');
    const methods = comm as unknown as Record<string, (...args: unknown[]) => unknown>;
    const method = (name: string): (() => unknown) => methods[awaited ? name : `${name}Sync`].bind(comm);

    const viewsOf = (index: number, whole: boolean): TypedArray[] => {
      const length = whole ? count * size : count;
      const shifts = options.unaligned
        ? firstRanks(UNALIGNED_VIEWS).map(
            (view) => 1 + (hash(hash(options.seed, 2 * rank + index), view) % (PAGE_BYTES / width - 1)),
          )
        : [0];
      const buffer = arena.buffer(index, options.startOffset + (Math.max(...shifts) + length) * width);
      return shifts.map(
        (shift) => new ARRAY_TYPES[type](buffer, options.startOffset + shift * width, length),
      );
    };
    const inputs = viewsOf(0, chunked === 'input' || chunked === 'both');
    const outputs = placement === 'in' ? inputs : viewsOf(1, chunked === 'output' || chunked === 'both');
    const roots = variant.root === 'rotate' ? firstRanks(size) : [variant.root ?? 0];
    this.turns = inputs.flatMap((data, view) =>
      roots.map((root) => {
        const [seat, out] = [{ rank, size, root, count }, outputs[view]];
        const callOptions = {
          ...(variant.op !== undefined && variant.op !== 'sum' && { op: variant.op }),
          ...(variant.root !== undefined && { root }),
          ...(isHalf(type) && { dtype: variant.type }),
        };
        const call = this.operation.bind({ ...seat, method, awaited, data, out, options: callOptions });
        return { seat, data, out, call };
      }),
    );
    this.calls = this.turns.map(({ call }) => call);

    // Zeros stay finite however often they are reduced. Writing them makes the pages real.
    const [{ data }] = this.turns;
    for (const view of new Set([...inputs, ...outputs])) bytesOf(view).fill(0);
    if (options.fillRandom) new Pattern(type, variant.op, size, options.seed, data.length).fill(data, rank);
    const fresh = options.refill && bytesOf(data).slice();
    this.refill = fresh ? (index) => bytesOf(this.turns[index].data).set(fresh) : undefined;
  }

  /** Makes the call on new data, and returns how many elements on this rank are wrong, in the result or the input. */
  async check(): Promise<number> {
    const { seat, data, out, call } = this.turns[this.checksMade++ % this.turns.length];
    const pattern = new Pattern(
      this.type,
      this.variant.op,
      seat.size,
      hash(this.options.seed, this.checksMade),
    );
    bytesOf(out).fill(POISON);
    pattern.fill(data, seat.rank);
    const returned = await call();

    const blocks = this.operation.expect(seat);
    const blockBytes = seat.count * ELEMENT_BYTES[this.type];
    const result = this.operation.objects
      ? Buffer.concat(([returned].flat() as TypedArray[]).map(bytesOf), out.byteLength)
      : bytesOf(out);
    let wrong = 0;
    for (const [index, block] of blocks.entries())
      wrong += pattern.countWrong(result.subarray(index * blockBytes, (index + 1) * blockBytes), block);
    if (out !== data || blocks.length === 0)
      wrong += pattern.countWrong(bytesOf(data), { ranks: [seat.rank], offset: 0 });
    return wrong;
  }
}
