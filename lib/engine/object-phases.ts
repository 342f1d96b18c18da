/** A broadcast or allgather of objects is two collectives in one place of the queue: lengths, then bytes. */
import { DataType } from '../data-types.js';
import type { GroupSpec } from '../group-spec.js';
import { native } from '../native/core.js';
import { Kind } from '../signature.js';
import { sum } from '../sum.js';
import type { Call } from './call.js';

function setArrays(call: Call, input: Float64Array | Uint8Array, output: Float64Array | Uint8Array): void {
  call.inputArray = input;
  call.outputArray = output;
  call.input = native.addressOf(input);
  call.output = native.addressOf(output);
  call.inputLength = call.outputLength = 0;
}

export function exchangeLengths(call: Call, { members }: GroupSpec): void {
  const length = Float64Array.of(call.packed!.length);
  call.type = DataType.ObjectLength;
  call.count = 1;
  setArrays(call, length, call.kind === Kind.Broadcast ? length : new Float64Array(members.length));
}

export function exchangeObjects(call: Call, { rank }: GroupSpec): void {
  const lengths = [...(call.outputArray as Float64Array)];
  const broadcast = call.kind === Kind.Broadcast;
  call.type = DataType.Object;
  call.count = sum(lengths);
  call.counts = broadcast ? undefined : lengths;
  call.received = broadcast && rank === call.root ? call.packed! : new Uint8Array(call.count);
  setArrays(call, broadcast ? call.received : call.packed!, call.received);
}
