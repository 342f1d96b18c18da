// Preloaded into the ranks of `ringwire run` (see hosts.js): starts the rank again on its host, and ends as that does.
const { spawnSync } = require('node:child_process');

const { TEST_HOSTS, ...env } = process.env;

if (TEST_HOSTS && env.PMI_RANK) {
  const [command, ...args] = JSON.parse(TEST_HOSTS)[env.PMI_RANK];
  const rank = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  const { status, signal } = spawnSync(command, [...args, ...rank], { env, stdio: [0, 1, 2, 3, 4] });
  if (signal) process.kill(process.pid, signal);
  process.exit(status);
}
