// msgpackr's main entry also loads streams and an addon of its own, which costs each thread 10 ms.
// The declarations of its smaller entries do not resolve, so they get those of the main one.
import type * as Msgpackr from 'msgpackr';
import * as packing from 'msgpackr/pack';
import * as unpacking from 'msgpackr/unpack';

export const { addExtension, pack, Packr } = packing as Pick<
  typeof Msgpackr,
  'addExtension' | 'pack' | 'Packr'
>;
export const { unpack } = unpacking as Pick<typeof Msgpackr, 'unpack'>;
