import { native } from './core.js';

/** See addon/process.cc. */
interface Processes {
  setAllowedCores(cores: readonly number[]): void;
  dieWith(socket: number): void;
}

export const processes = native as typeof native & Processes;
