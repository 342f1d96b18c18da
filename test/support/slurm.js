// A throwaway Slurm cluster of two nodes, n1 and n2, for the slurm tier.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';

import { ROOT } from './job.js';

/** Returns `enter`, to put in front of a command such as srun, and `stop()`. The cluster also ends with this process. */
export async function startSlurm() {
  const holder = spawn(`${ROOT}test/tools/with-slurm`, ['sh', '-c', 'echo "$$ $SLURM_CONF"; exec cat'], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const exited = once(holder, 'exit');
  const { value: line } = await createInterface(holder.stdout)[Symbol.asyncIterator]().next();
  if (!line) throw new Error('Slurm did not start');
  const [, pid, configuration] = /^(\d+) (.*)/.exec(line);
  return {
    enter: ['nsenter', `--target=${pid}`, '--net', '--uts', 'env', `SLURM_CONF=${configuration}`],
    async stop() {
      holder.stdin.end();
      await exited;
    },
  };
}
