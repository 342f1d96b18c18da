// Times the averaging of ResNet-50's gradients, packing included, by ringwire and by torch's DDP over Gloo in turn.
//
//   node test/benchmarks/training/gradients.js --python <a python with torch> [--ranks 2] [--rounds 3] [--steps 31]
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { parseArgs } from 'node:util';

import { assertSucceeded, reportsOf, runCommand } from '../../support/job.js';
import { median } from '../../support/median.js';
import { LENGTHS, SHAPES } from './resnet50.js';

const { values } = parseArgs({
  options: {
    python: { type: 'string', default: 'python3' },
    ranks: { type: 'string', default: '2' },
    steps: { type: 'string', default: '31' },
    rounds: { type: 'string', default: '3' },
  },
});
const ranks = Number(values.ranks);
const COMMON = { steps: Number(values.steps), warmUp: 2 };
const OURS = {
  'ringwire reduceSync': {},
  'ringwire reduce': { awaited: true },
  'ringwire reduceSync, inPlace': { inPlace: true },
  'ringwire reduce, inPlace': { inPlace: true, awaited: true },
};
const THEIRS = {
  'DDP, defaults': {},
  'DDP, bucket views': { gradient_as_bucket_view: true },
  'DDP, bucket views, 4 MiB': { gradient_as_bucket_view: true, bucket_cap_mb: 4 },
};

async function timeOurs() {
  const args = [JSON.stringify({ ...COMMON, variants: OURS })];
  return (await reportsOf(new URL('gradients-rank.js', import.meta.url), { ranks, args }))[0];
}

async function timeTheirs() {
  const folder = mkdtempSync(`${tmpdir()}/ringwire-ddp-`);
  const job = JSON.stringify({
    ...COMMON,
    variants: THEIRS,
    shapes: SHAPES,
    ranks,
    store: `${folder}/store`,
  });
  const command = [values.python, new URL('ddp_bench.py', import.meta.url), job];
  const start = (_, rank) =>
    runCommand(command, { env: { RANK: rank, GLOO_SOCKET_IFNAME: 'lo' }, timeoutMs: 300_000 });
  try {
    const [first] = (await Promise.all(Array.from({ length: ranks }, start))).map(assertSucceeded);
    return JSON.parse(first.stdout.trim().split('\n').at(-1));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

const rounds = [];
let torch;
for (let round = 0; round < Number(values.rounds); round++) {
  const ours = await timeOurs();
  torch = await timeTheirs();
  rounds.push({ ...ours, ...torch.times });
}

const overall = (name) => median(rounds.flatMap((round) => round[name]));
const fastest = Math.min(...Object.keys(THEIRS).map(overall));
console.log(
  `${SHAPES.length} tensors, ${LENGTHS.reduce((a, b) => a + b)} floats, ${ranks} ranks, torch ${torch.version}`,
);
console.log(
  `DDP's times leave out the ${torch.autograd.toFixed(1)} ms that the backward pass takes without it.`,
);
console.table(
  Object.fromEntries(
    Object.keys(rounds[0]).map((name) => [
      name,
      {
        'median ms': Number(overall(name).toFixed(1)),
        'by round': rounds.map((round) => median(round[name]).toFixed(1)).join(' '),
        'against DDP, defaults': `${(overall('DDP, defaults') / overall(name)).toFixed(2)}x`,
        'against the fastest DDP': `${(fastest / overall(name)).toFixed(2)}x`,
      },
    ]),
  ),
);
