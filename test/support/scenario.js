// Runs a function from a test on real ranks. It is passed as source, so it can use nothing around it.
import { assertSucceeded, runJob, startJob } from './job.js';

export const SCENARIO_SCRIPT = new URL('scenario-rank.js', import.meta.url);

function withSource(play, { settings = {}, input, ...options }) {
  return { ...options, args: [String(play), JSON.stringify({ settings, input })] };
}

/** `play(comm, tools)` runs on each rank, and what it returns is the rank's last report. See scenario-rank.js. */
export function startScenario(options, play) {
  return startJob(SCENARIO_SCRIPT, withSource(play, options));
}

/** For scenarios in which some ranks die. */
export function runScenario(options, play) {
  return runJob(SCENARIO_SCRIPT, withSource(play, { flags: ['--on-failure', 'continue'], ...options }));
}

/** For scenarios in which every rank exits cleanly. Returns what each returned. */
export async function resultsOf(options, play) {
  return assertSucceeded(await startScenario(options, play).done).reports;
}
