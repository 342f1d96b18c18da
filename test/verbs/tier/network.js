// The two cables of test/tools/rdma-vm. Cable n joins rxe(2n) and rxe(2n + 1), and each end is named by its number.
import { execSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';

import { listPorts } from '../../../dist/lib/transports/verbs/ports.js';

/** Only in that machine may a test change the network. */
export const EMULATED = existsSync('/run/job/rdma-vm');

function run(command) {
  if (!EMULATED) throw new Error(`${command} is only for the test machine`);
  execSync(command, { stdio: 'inherit' });
}

/** Drops this share of the packets that leave these ends. */
export function setLoss(ends, percent) {
  run(
    ends
      .map((end) => `tc qdisc replace dev fabric${end} root netem loss ${percent}% limit 100000`)
      .join(' && '),
  );
}

export const unplug = (end) => run(`ip link set fabric${end} down`);
export const plug = (end) => run(`/run/job/plug ${end}`);

/** Even and odd ranks get opposite ends, so that their packets cross the cables. */
export function devicesOf(rank) {
  return EMULATED ? `rxe${rank % 2},rxe${2 + (rank % 2)}` : (process.env.TEST_DEVICES ?? '');
}

/** By device: Soft-RoCE's own counter, or the standard one and the one that also counts an adapter's loopback. */
export function packetsSent() {
  const files = ['hw_counters/sent_pkts', 'counters/port_xmit_packets', 'hw_counters/rx_write_requests'];
  const counts = {};
  for (const { device, port } of listPorts()) {
    const paths = files
      .map((file) => `/sys/class/infiniband/${device}/ports/${port}/${file}`)
      .filter(existsSync);
    counts[device] = paths.reduce(
      (sum, path) => sum + (parseInt(readFileSync(path, 'latin1')) || 0),
      counts[device] ?? 0,
    );
  }
  return counts;
}
