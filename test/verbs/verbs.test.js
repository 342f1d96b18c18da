import assert from 'node:assert/strict';

import { resolveSettings } from '../../dist/lib/settings.js';
import { probeVerbs } from '../../dist/lib/transports/verbs/index.js';
import { ROOT, startCommand } from '../support/job.js';
import { describeTier } from '../support/tiers.js';
import { verbsCases } from './tier/cases.js';

const LIMIT_MS = 20 * 60_000;

if (typeof probeVerbs(resolveSettings({}, {})) === 'object') {
  describe("verbs, on this host's adapters", function () {
    this.timeout(LIMIT_MS);
    for (const [title, run] of Object.entries(verbsCases({ emulated: false, long: true }))) it(title, run);
  });
} else {
  describeTier('verbs', 'verbs, on Soft-RoCE', function () {
    this.timeout(LIMIT_MS);
    const long = Boolean(process.env.TEST_VERBS_LONG);
    let machine;
    before(() => {
      const guest = [process.execPath, 'test/verbs/tier/guest.js', long ? 'long' : 'short'];
      machine = startCommand([`${ROOT}test/tools/rdma-vm`, ...guest], { cwd: ROOT, timeoutMs: LIMIT_MS });
    });
    after(() => {
      machine.child.kill();
      return machine.done;
    });

    for (const title of Object.keys(verbsCases({ emulated: true, long }))) {
      it(title, async () => {
        const outcomeIn = ({ allReports }) => allReports[0]?.find((outcome) => outcome.title === title);
        const { failure } = outcomeIn(await machine.until(outcomeIn));
        if (failure) assert.fail(failure);
      });
    }
  });
}
