/** The control thread's entry. */
import { realpathSync } from 'node:fs';
import { parentPort, workerData } from 'node:worker_threads';

import { workFor } from '../native/load.js';
import type { Courier } from '../trace/courier.js';
import { outcomeOf } from './calls.js';
import type { ControlRequest, ControlStart } from './client.js';
import { ControlPlane } from './control-plane.js';
import { Line } from './line.js';
import type { ControlMethods } from './protocol.js';

const { owner, engineLine, waitingJoiners } = workerData as ControlStart;
workFor(owner);

let plane: ControlPlane | undefined;
let courier: Courier | undefined;

const methods: ControlMethods = {
  threadPath: () => realpathSync('/proc/thread-self'),
  enrol(enrolment) {
    plane = new ControlPlane(enrolment, new Line(engineLine), waitingJoiners);
    return plane.roster;
  },
  abandon: () => plane?.abandon(),
  drained: (group) => plane!.groups.drained(group),
  agree: (motion) => plane!.agree(motion),
  applicants: () => plane!.lobby.list(),
  awaitAdmission: () => plane!.lobby.awaitAdmission(),
  publish: (members) => plane!.lobby.publish(members),
  async openTrace(start) {
    courier = new (await import('../trace/courier.js')).Courier(start, plane!.mesh);
  },
  trace: (order) => courier!.obey(order),
  async leave(failure, done) {
    try {
      await courier?.finish();
      // Once the others hear of a failure, the next of them takes the trace file over.
      if (failure !== undefined) await courier?.retire(true);
      await plane?.leave(failure);
      if (failure === undefined) await courier?.retire(false);
    } finally {
      Atomics.store(done, 0, 1);
      Atomics.notify(done, 0);
    }
  },
};

parentPort!.on('message', ({ id, method, params, reply }: ControlRequest) => {
  plane?.catchUp();
  const answer = outcomeOf(() => (methods[method] as (...params: unknown[]) => unknown)(...params));
  void answer.then((outcome) => {
    if (!reply) return parentPort!.postMessage({ id, outcome });
    reply.port.postMessage(outcome);
    Atomics.store(reply.done, 0, 1);
    Atomics.notify(reply.done, 0);
  });
});

// If this thread ended, a rank in a blocking call would never hear of it.
process.on('uncaughtException', (error) => plane?.failAll(error, 'The control thread failed'));
