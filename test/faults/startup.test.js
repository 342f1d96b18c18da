import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';

import { freePort, LOOPBACK } from '../support/ports.js';
import { resultsOf, runScenario } from '../support/scenario.js';

describe('an init() that fails', () => {
  let folder;
  beforeEach(() => (folder = mkdtempSync(`${tmpdir()}/ringwire-`)));
  afterEach(() => rmSync(folder, { recursive: true }));

  /** On a rank: what is left after each of three attempts to join as `input` says. */
  async function attempt(_, { failureOf, fs, init, input, sleep }) {
    const left = [];
    for (let tries = 0; tries < 3; tries++) {
      const { code } = await failureOf(() => init(input));
      await sleep(100);
      left.push([code, ...['fd', 'task'].map((kind) => fs.readdirSync(`/proc/self/${kind}`).length)]);
    }
    return left;
  }

  it('leaves no thread or descriptor, however often it is tried', async () => {
    const port = await freePort();
    const FAILURES = {
      // Before the control thread listens, and after.
      ERR_BOOTSTRAP: { rank: 0, size: 2, address: `${LOOPBACK}:${port}`, initTimeoutMs: 300 },
      ERR_CONFIG: { rank: 0, size: 1, joinFile: `${folder}/missing/join`, portRange: '15000-17000' },
    };
    for (const [code, input] of Object.entries(FAILURES)) {
      const env = { RINGWIRE_SECRET: 'shared' };
      const [[first, ...later]] = await resultsOf({ ranks: 1, settings: null, input, env }, attempt);
      assert.equal(first[0], code);
      assert.deepEqual(later, [first, first]);
    }
  });

  it('ends at its deadline, and names a rank that is stopped before it has passed on the addresses', async () => {
    const { reports } = await runScenario(
      // Rank 9 gets them through rank 1.
      { ranks: 10, settings: null, flags: [], timeoutMs: 30_000 },
      async (_, { init, load, report }) => {
        const { Worker } = await load('node:worker_threads');
        // The control thread gets its first message between the two fences.
        if (process.env.PMI_RANK === '0')
          Worker.prototype.postMessage = () => process.kill(process.pid, 'SIGSTOP');
        await init({ initTimeoutMs: 4000 }).catch(report);
        process.exit(1);
      },
    );
    for (let rank = 1; rank < 10; rank++) {
      const { code, ranks, message } = reports[rank];
      assert.deepEqual([code, ranks], ['ERR_BOOTSTRAP', [0]], message);
      assert.match(message, /Waited 4 s for rank 0/);
    }
  });
});
