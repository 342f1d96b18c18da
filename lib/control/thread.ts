/** The control thread's entry. */
import { parentPort, workerData } from 'node:worker_threads';

import { workFor } from '../native/load.js';
import { outcomeOf } from './calls.js';
import type { ControlRequest, ControlStart } from './client.js';
import { ControlPlane } from './control-plane.js';
import { Line } from './line.js';
import type { ControlMethods } from './protocol.js';

const { owner, engineLine } = workerData as ControlStart;
workFor(owner);

let plane: ControlPlane | undefined;

const methods: ControlMethods = {
  enrol(enrolment) {
    plane = new ControlPlane(enrolment, new Line(engineLine));
    return plane.roster;
  },
  drained: (group) => plane!.groups.drained(group),
  async leave(failure, done) {
    try {
      await plane?.leave(failure);
    } finally {
      Atomics.store(done, 0, 1);
      Atomics.notify(done, 0);
    }
  },
};

parentPort!.on('message', ({ id, method, params }: ControlRequest) => {
  plane?.catchUp();
  const answer = outcomeOf(() => (methods[method] as (...params: unknown[]) => unknown)(...params));
  void answer.then((outcome) => parentPort!.postMessage({ id, outcome }));
});

// If this thread ended, a rank in a blocking call would never hear of it.
process.on('uncaughtException', (error) => plane?.failAll(error, 'The control thread failed'));
