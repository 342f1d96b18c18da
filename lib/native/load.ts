import { createRequire } from 'node:module';
import { threadId } from 'node:worker_threads';

/** What every addon has: a process-wide table of resources behind integer handles. */
export interface Addon {
  release(handle: number): void;
  setOwner(thread: number, isOwner: boolean): void;
}

const require = createRequire(import.meta.url);
const loaded: Addon[] = [];
let owner = threadId;

export function loadAddon<T extends Addon>(target: string): T {
  const addon = require(`../../../build/Release/${target}.node`) as T;
  addon.setOwner(owner, owner === threadId);
  loaded.push(addon);
  return addon;
}

/** Makes what this thread opens belong to the thread that started it, and so outlive this one. */
export function workFor(thread: number): void {
  owner = thread;
  for (const addon of loaded) addon.setOwner(thread, false);
}
