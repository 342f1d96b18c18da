// Plays the scenarios whose titles are in SCENARIOS, and reports each title when it has passed.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

import { init } from 'ringwire';

import { report } from '../../support/report.js';
import { EMULATED_SCENARIOS, SCENARIOS, SOAK_SCENARIOS } from './scenarios.js';

setFlagsFromString('--expose-gc');
globalThis.gc = runInNewContext('gc');

const scenarios = { ...SCENARIOS, ...EMULATED_SCENARIOS, ...SOAK_SCENARIOS };
for (const title of JSON.parse(process.env.SCENARIOS)) {
  const opened = [];
  await scenarios[title](async (settings) => {
    opened.push(await init({ timeoutMs: 60_000, ...settings }));
    return opened.at(-1);
  });
  await Promise.all(opened.splice(0).map((comm) => comm.close()));
  report(title);
}
