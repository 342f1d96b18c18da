/** Runs in each rank of `ringwire run`, before its script. */
import { writeSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';

import { processes } from '../../lib/native/process.js';
import { LIFELINE_FD } from './descriptors.js';

const ownFlag = process.execArgv.indexOf(`--import=${import.meta.url}`);

if (isMainThread && ownFlag >= 0) {
  // fork() passes these flags on, and a rank's children are not ranks.
  process.execArgv.splice(ownFlag, 1);
  processes.dieWith(LIFELINE_FD);
  process.on('exit', () => writeSync(LIFELINE_FD, `${process.hrtime.bigint()}\n`));
  // Node queues what a full pipe does not take, and drops the queue when the process exits or throws.
  for (const stream of [process.stdout, process.stderr]) {
    (stream as { _handle?: { setBlocking(blocking: boolean): void } })._handle?.setBlocking(true);
  }
}
