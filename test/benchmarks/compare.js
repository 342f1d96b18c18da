// Times ringwire beside its peers, in interleaved rounds. See docs/benchmarking.md.
import { execFileSync } from 'node:child_process';
import { readdirSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';

import { Argument, Option, program } from 'commander';

import { parserOf } from '../../dist/launch/arguments.js';
import { amount } from '../../dist/launch/bench/results.js';
import { byteSize, integer, oneOf } from '../../dist/lib/setting-kinds.js';
import { assertSucceeded, CLI, pathOf, runCommand } from '../support/job.js';
import { FORMAT, summarise, toSvg, toTable } from './compare-summary.js';

const COLLECTIVES = ['allreduce', 'allreduce-out', 'broadcast', 'allgather', 'reduce-scatter', 'alltoall'];
const SIZES = '8,1K,16K,256K,1M,4M,25M,128M';

const beside = (name) => pathOf(new URL(`peers/${name}`, import.meta.url));
const listOf = (kind) => (text) => text.split(',').map(parserOf(kind));
const readSizes = listOf(byteSize(4, 2 ** 32, 1));

program
  .name('npm run compare --')
  .addArgument(new Argument('[collective]').choices(COLLECTIVES).default('allreduce'))
  .option('--ranks <count>', 'ranks on this host', parserOf(integer(2, 256)), 2)
  .addOption(new Option('--transport <name>').choices(['shm', 'tcp']).default('shm'))
  .option('--api <list>', 'any of sync,await,alloc', listOf(oneOf(['sync', 'await', 'alloc'])), ['sync'])
  .addOption(new Option('--sizes <list>').argParser(readSizes).default(readSizes(SIZES), SIZES))
  .option('--rounds <count>', 'runs of each peer', parserOf(integer(1, 1000)), 4)
  .option('--gloo', 'add torch.distributed (allreduce only)')
  .option('--need <ratio>', 'fail below this geometric mean', parserOf(amount), 0)
  .option('--floor <ratio>', 'fail if any size is below this', parserOf(amount), 0)
  .option('--json <file>', 'save every time and the ratios')
  .option('--svg <file>', 'plot time and ratio by size')
  .parse();
const [collective] = program.processedArgs;
const { ranks, transport, api, sizes, rounds, gloo, need, floor, json, svg } = program.opts();

const crowded = ranks > availableParallelism();
const versions = {};

function install(peer, conda = peer) {
  const peers = execFileSync(beside('install'), [peer], {
    encoding: 'utf8',
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const prefix = `${peers.trim()}/${peer}`;
  const installed = readdirSync(`${prefix}/conda-meta`).map((file) =>
    new RegExp(`^${conda}-(\\d[^-]*)`).exec(file),
  );
  versions[conda] = installed.find(Boolean)?.[1];
  return prefix;
}

function openMpi(extra) {
  const prefix = install('openmpi');
  const settings = {
    ...extra,
    pml: 'ob1',
    btl: transport === 'shm' ? 'self,sm' : 'self,tcp',
    btl_tcp_if_include: 'lo',
  };
  const flags = [
    ...(crowded ? ['--oversubscribe'] : []),
    ...Object.entries(settings).flatMap((pair) => ['--mca', ...pair]),
  ];
  return [
    `${prefix}/bin/mpirun`,
    '--allow-run-as-root',
    '-n',
    ranks,
    ...flags,
    `${prefix}/mpi-bench`,
    collective,
  ];
}

function peerCommands() {
  const commands = { 'Open MPI': openMpi() };
  if (collective.startsWith('allreduce')) {
    commands['Open MPI tuned'] = openMpi({
      coll_tuned_use_dynamic_rules: 1,
      coll_tuned_allreduce_algorithm: 5,
      coll_tuned_allreduce_algorithm_segmentsize: 524288,
    });
  }
  // MPICH never yields its core, so it is no contest when ranks share cores.
  if (transport === 'shm' && !crowded) {
    const prefix = install('mpich');
    commands.MPICH = [
      `${prefix}/bin/mpiexec`,
      '-bind-to',
      'core',
      '-n',
      ranks,
      `${prefix}/mpi-bench`,
      collective,
    ];
  }
  if (gloo) {
    if (collective !== 'allreduce') program.error('error: --gloo is for allreduce only');
    const torchrun = `${install('torch', 'pytorch')}/bin/torchrun`;
    commands.Gloo = [
      torchrun,
      '--master-addr',
      '127.0.0.1',
      '--nproc-per-node',
      ranks,
      beside('gloo_bench.py'),
    ];
  }
  return commands;
}

async function measure(command) {
  const env = { RINGWIRE_TRANSPORT: transport, GLOO_SOCKET_IFNAME: 'lo' };
  const { stdout } = assertSucceeded(await runCommand([...command, ...sizes], { env, timeoutMs: 300_000 }));
  const times = new Map(stdout.split('\n').map((line) => line.trim().split(/\s+/).slice(-2).map(Number)));
  return sizes.map(
    (size) =>
      times.get(size) || program.error(`${stdout}${command.join(' ')} gave no time for ${size} bytes`),
  );
}

const peers = Object.entries(peerCommands()).map(([name, command]) => ({ name, command, runs: [] }));
const ours = api.map((name) => ({
  name: `ringwire ${name}`,
  command: [process.execPath, CLI, 'run', '-n', ranks, beside('ringwire-bench.js'), name, collective],
  runs: [],
}));
// A machine drifts between fast and slow spells, so ringwire gets as many runs as all peers together.
for (let round = 0; round < rounds; round++) {
  if (process.stderr.isTTY) process.stderr.write(`round ${round + 1} of ${rounds}\r`);
  for (const peer of peers)
    for (const { command, runs } of [peer, ...ours]) runs.push(await measure(command));
}

const setup = {
  date: new Date().toISOString(),
  cpu: cpus()[0]?.model,
  cores: availableParallelism(),
  node: process.versions.node,
  ...versions,
};
const comparison = { ...FORMAT, setup, collective, ranks, transport, sizes, ...summarise(peers, ours) };
console.log(toTable(comparison));
if (json) writeFileSync(json, `${JSON.stringify(comparison, undefined, 2)}\n`);
if (svg) writeFileSync(svg, toSvg(comparison));
process.exitCode = comparison.ours.every(({ mean, worst }) => mean >= need && worst >= floor) ? 0 : 1;
