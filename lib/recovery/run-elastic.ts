import { init, RingwireError } from '../index.js';
import { ElasticLoop } from './elastic-loop.js';
import { checkOptions, type ElasticOptions, type ElasticResult } from './options.js';
import { viewOf } from './snapshot.js';

/** Runs steps on every rank, commits the state between them, and goes on from the last commit after a failure. */
export async function runElastic<State extends object>(
  options: ElasticOptions<State>,
): Promise<ElasticResult<State>> {
  checkOptions(options);
  viewOf(options.state);
  let comm;
  try {
    comm = options.comm ?? (await init(options.settings));
  } catch (error) {
    if (error instanceof RingwireError && error.code === 'ERR_CLOSED')
      return { outcome: 'unused', state: options.state, step: 0 };
    throw error;
  }
  const loop = new ElasticLoop(comm, options);
  if (options.hotSwitch ?? true) process.on('SIGTERM', loop.leave);
  try {
    return await loop.run();
  } catch (error) {
    loop.comm.abort(error);
    await loop.comm.close();
    throw error;
  } finally {
    process.off('SIGTERM', loop.leave);
  }
}
