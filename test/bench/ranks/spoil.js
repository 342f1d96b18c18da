// Makes rank 1's results wrong, in a different way for each call.
import { Communicator } from '../../../dist/lib/communicator.js';

function spoil(name, how) {
  const original = Communicator.prototype[name];
  Communicator.prototype[name] = function (data, options) {
    const call = (given = options) => original.call(this, data, given);
    return this.rank === 1 ? how(call, data, options) : call();
  };
}

spoil('allreduceSync', (call) => (call()[5000] += 1));
spoil('broadcastSync', (call, data, options) => call({ ...options, out: data.slice() }));
spoil('alltoallSync', (call) => call().copyWithin(0, 4096, 4096 + 1024));
spoil('reduceScatterSync', (call, data) => (call(), data.fill(0, 0, 3)));
