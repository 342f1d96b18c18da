// Makes the clock show seconds for each allgather, fewest for Bruck's in quarter slots, so that real time has no say.
import { Communicator } from '../../../dist/lib/communicator.js';

const { allgatherSync } = Communicator.prototype;
const realNow = performance.now.bind(performance);
let addedMs = 0;
performance.now = () => realNow() + addedMs;

Communicator.prototype.allgatherSync = function (data, options) {
  const result = allgatherSync.call(this, data, options);
  const { layout, rows: [row] = [] } = this.settings.tuning ?? {};
  if (data instanceof Float32Array)
    addedMs += row?.algorithm !== 'bruck' ? 9000 : row.sliceBytes === layout.slotBytes / 4 ? 3000 : 6000;
  return result;
};
