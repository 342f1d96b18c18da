import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { runInThisContext } from 'node:vm';

import { init } from 'ringwire';

import { report } from './report.js';

/** Resolves to the error of a call that must fail. */
async function failureOf(call) {
  try {
    await call();
  } catch (error) {
    return error;
  }
  throw new Error(`${call} succeeded`);
}

/** Blocks the thread, as a long computation does. */
function stayBusy(ms) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

const play = runInThisContext(`(${process.argv[2]})`);
const { settings, input } = JSON.parse(process.argv[3]);
const tools = { assert, failureOf, fs, init, input, report, sleep, stayBusy, load: (name) => import(name) };
report(await play(settings === null ? undefined : await init(settings), tools));
