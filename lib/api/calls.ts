/** Each function checks one call's arguments and fills in its request, for the awaited and the blocking form alike. */
import { bytesOf, createLike, DataType, fillWithIdentity, type TypedArray } from '../data-types.js';
import { native } from '../native/core.js';
import { Kind } from '../signature.js';
import { sum } from '../sum.js';
import { packObject, unpackObject } from './objects.js';
import { checkInteger, coincide, type Request, Takes } from './request.js';

export type Describe = (request: Request, data: unknown, options: unknown, peer: unknown) => void;

/** In place, or into `out`. */
function keepLength(request: Request, data: unknown): void {
  request.count = request.setInput(data).length;
  if (request.out === undefined) request.setInPlace();
  else request.setOutput(request.out, request.count);
}

/** Lets the input outlive a call that writes over it. */
function copyInput(request: Request): void {
  const copy = bytesOf(request.inputArray!).slice();
  request.inputArray = copy;
  request.inputLength = 0;
  request.input = native.addressOf(copy);
}

function setNewOutput(request: Request, length: number): void {
  request.setOutput(request.out ?? createLike(request.inputArray!, length), length);
  // Of the plans with chunks, only that of an alltoall with equal ones works in place.
  if (request.input === request.output && (request.kind !== Kind.Alltoall || request.counts))
    copyInput(request);
}

function checkLength(array: TypedArray, length: number, reason: string): void {
  if (array.length !== length)
    throw new RangeError(`data must have ${length} elements, ${reason}, not ${array.length}.`);
}

function equalShare({ size }: Request, { length }: TypedArray): number {
  if (length % size === 0) return length / size;
  throw new RangeError(`data has ${length} elements, which ${size} ranks cannot share equally. Give counts.`);
}

/** Settles the chunks from an array that holds this rank's, or all of them. Returns the length of the other side. */
function setChunks(request: Request, array: TypedArray, holds: 'own' | 'all'): number {
  const { counts, rank, size } = request;
  if (counts === undefined) {
    request.count = holds === 'own' ? array.length : equalShare(request, array);
    return holds === 'own' ? request.count * size : request.count;
  }
  const total = sum(counts);
  if (holds === 'own') checkLength(array, counts[rank], `as counts says for rank ${rank}`);
  else checkLength(array, total, 'the sum of counts');
  const equal = counts.every((count) => count === counts[0]);
  request.count = equal ? counts[0] : total;
  if (equal) request.counts = undefined;
  return holds === 'own' ? total : counts[rank];
}

export const barrier: Describe = (request, _data, options) => {
  request.begin(Kind.Barrier, options, Takes.Nothing);
};

export const allreduce: Describe = (request, data, options) => {
  request.begin(Kind.Allreduce, options, Takes.Data | Takes.Op);
  keepLength(request, data);
};

export const broadcast: Describe = (request, data, options) => {
  request.begin(Kind.Broadcast, options, Takes.Data | Takes.Root);
  keepLength(request, data);
};

export const reduce: Describe = (request, data, options) => {
  request.begin(Kind.Reduce, options, Takes.Data | Takes.Op | Takes.Root);
  keepLength(request, data);
};

function giveIdentity(request: Request): unknown {
  fillWithIdentity(request.outputArray!, request.type, request.op);
  return request.result;
}

export const scan: Describe = (request, data, options) => {
  request.begin(Kind.Scan, options, Takes.Data | Takes.Op | Takes.Exclusive);
  keepLength(request, data);
  if (!request.exclusive) return;
  request.kind = Kind.ExclusiveScan;
  if (request.rank === 0) request.finish = giveIdentity;
};

export const allgather: Describe = (request, data, options) => {
  request.begin(Kind.Allgather, options, Takes.Data | Takes.Counts);
  setNewOutput(request, setChunks(request, request.setInput(data), 'own'));
};

export const reduceScatter: Describe = (request, data, options) => {
  request.begin(Kind.ReduceScatter, options, Takes.Data | Takes.Op | Takes.Counts);
  setNewOutput(request, setChunks(request, request.setInput(data), 'all'));
};

export const gather: Describe = (request, data, options) => {
  request.begin(Kind.Gather, options, Takes.Data | Takes.Root | Takes.Counts);
  const total = setChunks(request, request.setInput(data), 'own');
  if (request.rank === request.root) setNewOutput(request, total);
};

export const scatter: Describe = (request, data, options) => {
  request.begin(Kind.Scatter, options, Takes.Data | Takes.Root | Takes.Counts);
  if (request.rank === request.root)
    return setNewOutput(request, setChunks(request, request.setInput(data), 'all'));
  setChunks(request, request.setInput(request.out ?? data), 'own');
  request.setInPlace();
  request.input = 0;
};

export const alltoall: Describe = (request, data, options) => {
  request.begin(Kind.Alltoall, options, Takes.Data | Takes.PairCounts);
  const array = request.setInput(data);
  const { counts, sendCounts, rank } = request;
  if (!counts && !sendCounts) {
    request.count = equalShare(request, array);
    return setNewOutput(request, array.length);
  }
  if (!counts || !sendCounts) throw new TypeError('Give both sendCounts and recvCounts, or neither.');
  checkLength(array, sum(sendCounts), 'the sum of sendCounts');
  if (sendCounts[rank] !== counts[rank]) {
    throw new RangeError(
      `Rank ${rank} sends itself ${sendCounts[rank]} elements, but expects ${counts[rank]}.`,
    );
  }
  setNewOutput(request, sum(counts));
};

function beginMessage(request: Request, kind: Kind, options: unknown, takes: Takes, peer: unknown): void {
  request.begin(kind, options, Takes.Tag | takes);
  request.root = checkInteger('peer', peer, 0, request.size - 1);
}

export const send: Describe = (request, data, options, peer) => {
  beginMessage(request, Kind.Send, options, Takes.Dtype, peer);
  const array = request.setInput(data);
  request.count = array.length;
  request.result = array;
};

export const recv: Describe = (request, data, options, peer) => {
  beginMessage(request, Kind.Receive, options, Takes.Dtype, peer);
  keepLength(request, data);
};

/** Checks the two halves of a sendrecv against each other. */
export function pairUp(sending: Request, receiving: Request): void {
  if (coincide(sending.input, sending.bytes, receiving.output, receiving.bytes)) copyInput(sending);
}

function unpackOne({ received }: Request): unknown {
  return unpackObject(received!);
}

export const sendObject: Describe = (request, value, options, peer) => {
  beginMessage(request, Kind.Send, options, Takes.Nothing, peer);
  request.count = request.setInput(packObject(value)).length;
  request.type = DataType.Object;
};

export const recvObject: Describe = (request, _value, options, peer) => {
  beginMessage(request, Kind.Receive, options, Takes.Nothing, peer);
  request.type = DataType.Object;
  request.finish = unpackOne;
};

export const broadcastObject: Describe = (request, value, options) => {
  request.begin(Kind.Broadcast, options, Takes.Root);
  request.packed = request.rank === request.root ? packObject(value) : new Uint8Array(0);
  // The root too gets the unpacked copy, so that all ranks hold the same value.
  request.finish = unpackOne;
};

export const allgatherObject: Describe = (request, value, options) => {
  request.begin(Kind.Allgather, options, Takes.Nothing);
  request.packed = packObject(value);
  request.finish = ({ received, counts }) => {
    let end = 0;
    return counts!.map((count) => unpackObject(received!.subarray(end, (end += count))));
  };
};
