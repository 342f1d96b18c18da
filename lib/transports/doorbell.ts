import { constants } from 'node:os';

import { native, receivePieces, sendPieces, systemError } from '../native/core.js';

const scratch = new Uint8Array(new ArrayBuffer(256));
const scratchAddress = native.addressOf(scratch);

export function endOfSocket(negatedErrno: number): string {
  if (negatedErrno === -constants.errno.EPIPE) return 'the peer closed it';
  return systemError('socket', negatedErrno).message;
}

/** Wakes the peer of a link whose socket carries no data. */
export function ringDoorbell(socket: number): void {
  sendPieces(socket, scratchAddress, 1, 0, 0);
}

/** Empties such a socket. Returns why it has ended, if it has. */
export function answerDoorbell(socket: number): string | undefined {
  for (;;) {
    const received = receivePieces(socket, scratchAddress, scratch.length, 0, 0);
    if (received <= 0) return received === 0 ? undefined : endOfSocket(received);
  }
}
