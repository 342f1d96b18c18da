// Reports what the benchmark passes to allreduceSync, for each length of array.
import { Communicator } from '../../../dist/lib/communicator.js';
import { processes } from '../../../dist/lib/native/process.js';
import { report } from '../../support/report.js';

const { allreduceSync, alloc } = Communicator.prototype;
const allocated = new WeakSet();
const seen = {};

Communicator.prototype.alloc = function (...args) {
  const array = alloc.apply(this, args);
  allocated.add(array.buffer);
  return array;
};

Communicator.prototype.allreduceSync = function (data, options) {
  const entry = (seen[data.byteLength] ??= {
    first: Date.now(),
    offsets: [],
    inputs: [],
    cores: processes.allowedCores(),
  });
  Object.assign(entry, { last: Date.now(), size: this.size, registered: allocated.has(data.buffer) });
  if (entry.offsets.length < 20) {
    entry.offsets.push(data.byteOffset);
    entry.inputs.push(data.subarray(0, 4).join());
  }
  return allreduceSync.call(this, data, options);
};

if (process.env.PMI_RANK) process.prependListener('exit', () => report(seen));
