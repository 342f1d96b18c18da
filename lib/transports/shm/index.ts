import { native } from '../../native/core.js';
import type { Transport } from '../link.js';
import { fileBytes } from './layout.js';
import { type SharedFile, SharedMemoryLink } from './link.js';

/** The file has no name: it is passed over the Unix socket, and vanishes with its last mapping. */
export const sharedMemory: Transport<SharedFile> = {
  async negotiate(connection, dialer, { slotBytes, heapFile }) {
    const bytes = fileBytes(slotBytes);
    const own = dialer ? [native.createSharedFile(bytes)] : [];
    try {
      await connection.send(null, [heapFile, ...own]);
      await connection.receive();
      const mapping = native.map(dialer ? own[0] : connection.passed[1], bytes, true);
      const [peerHeapFile] = connection.passed.splice(0, 1);
      return { mapping, peerHeapFile, side: dialer ? 0 : 1 };
    } finally {
      for (const file of own) native.release(file);
    }
  },
  open: (socket, file, terms) => new SharedMemoryLink(socket, file, terms),
  discard({ mapping, peerHeapFile }) {
    native.release(mapping);
    native.release(peerHeapFile);
  },
};
