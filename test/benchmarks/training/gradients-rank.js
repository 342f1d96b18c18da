// One rank of gradients.js. Each step averages gradients that start in plain arrays, as a framework's do.
import assert from 'node:assert/strict';

import { init } from 'ringwire';
import { GradientReducer } from 'ringwire/training';

import { report } from '../../support/report.js';
import { LENGTHS, SHAPES } from './resnet50.js';

const { steps, warmUp, variants } = JSON.parse(process.argv[2]);
const comm = await init();
const gradients = LENGTHS.map((length) => new Float32Array(length));

const results = {};
for (const [name, { awaited, ...options }] of Object.entries(variants)) {
  const reducer = new GradientReducer(comm, SHAPES, options);
  const times = new Float64Array(steps);
  let average;
  for (let step = -warmUp; step < steps; step++) {
    for (const gradient of gradients) gradient.fill(comm.rank + 1);
    comm.barrierSync();
    const start = performance.now();
    average = awaited ? await reducer.reduce(gradients) : reducer.reduceSync(gradients);
    if (step >= 0) times[step] = performance.now() - start;
  }
  for (const values of average.gradients) assert.ok(values.every((value) => value === (comm.size + 1) / 2));
  results[name] = comm.allreduceSync(times, { op: 'max' });
}
report(results);
await comm.close();
