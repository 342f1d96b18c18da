/** How values are kept in a PMI store, which holds only short text. */

/** 512 digits: the limit is 1,024, and some servers overflow near it. */
const PIECE_BYTES = 256;
const LENGTH_BYTES = 4;

export function keyOf(rank: number, name: string, piece = 0): string {
  return `ofi-${rank}-${name}${piece === 0 ? '' : `.${piece}`}`;
}

/** Lower-case hex with the low nibble first: byte 0x1f is `f1`. */
export function toHex(bytes: Buffer): string {
  return Buffer.from(bytes.toString('hex'), 'latin1').swap16().toString('latin1');
}

export function fromHex(digits: string): Buffer {
  if (!/^([0-9a-f]{2})*$/.test(digits)) throw new Error('the store holds a value that is not hex');
  return Buffer.from(Buffer.from(digits, 'latin1').swap16().toString('latin1'), 'hex');
}

/** The value's length and then the value, in pieces that each fit under one key. */
export function splitValue(value: Uint8Array): string[] {
  const bytes = Buffer.concat([Buffer.alloc(LENGTH_BYTES), value]);
  bytes.writeUInt32LE(value.length);
  return Array.from({ length: Math.ceil(bytes.length / PIECE_BYTES) }, (_, piece) =>
    toHex(bytes.subarray(piece * PIECE_BYTES, (piece + 1) * PIECE_BYTES)),
  );
}

export async function joinValue(getPiece: (piece: number) => Promise<string>): Promise<Buffer> {
  const pieces = [fromHex(await getPiece(0))];
  const total = LENGTH_BYTES + pieces[0].readUInt32LE();
  while (pieces.length * PIECE_BYTES < total) pieces.push(fromHex(await getPiece(pieces.length)));
  const bytes = Buffer.concat(pieces);
  if (bytes.length !== total) throw new Error('the store has cut a value short');
  return bytes.subarray(LENGTH_BYTES);
}
