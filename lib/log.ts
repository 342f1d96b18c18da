import { writeSync } from 'node:fs';

/** Writes straight to the descriptor: `process.stderr` needs the main thread, which may be blocked. */
export function log(message: string): void {
  try {
    writeSync(2, `ringwire: ${message}\n`);
  } catch {
    // A closed or full stderr must not fail the job.
  }
}
