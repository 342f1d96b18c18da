// Plays the scenarios whose titles are in SCENARIOS, and reports each title when it has passed.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

import { init } from 'ringwire';

import { report } from '../../support/report.js';
import { EMULATED_SCENARIOS, SCENARIOS, SOAK_SCENARIOS } from './scenarios.js';

setFlagsFromString('--expose-gc');
globalThis.gc = runInNewContext('gc');

const scenarios = { ...SCENARIOS, ...EMULATED_SCENARIOS, ...SOAK_SCENARIOS };
// Only a process's first init() looks for RDMA ports.
await (await init()).close();
// A peer that closes takes this rank's queue pairs with it, and one that goes on to its next init() connects to this
// rank. So neither may happen while this rank is still checking.
const pacer = await init({ transport: 'tcp' });
for (const title of JSON.parse(process.env.SCENARIOS)) {
  const opened = [];
  const open = async (settings) => {
    opened.push(await init({ timeoutMs: 60_000, ...settings }));
    return opened.at(-1);
  };
  await scenarios[title](open, pacer);
  await pacer.barrier();
  await Promise.all(opened.splice(0).map((comm) => comm.close()));
  report(title);
}
await pacer.close();
