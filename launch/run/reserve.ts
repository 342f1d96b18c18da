import { mkdtempSync, openSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';

import { readJoinFile } from '../../lib/bootstrap/join-file.js';

/** A file that only this user can open, and that is gone when this process is. */
function openNamelessFile(): string {
  const folder = mkdtempSync(`${tmpdir()}/ringwire-`);
  const fd = openSync(`${folder}/join`, 'wx+', 0o600);
  rmSync(folder, { recursive: true });
  return `/proc/${process.pid}/fd/${fd}`;
}

/** What a job needs to take in spares and replacements: a join file, which also tells who is in the job by now. */
export class Reserve {
  readonly env: NodeJS.ProcessEnv;
  private readonly joinFile: string;
  private members: number[] = [];

  constructor(env: NodeJS.ProcessEnv, restarts: boolean) {
    this.joinFile = env.RINGWIRE_JOIN_FILE || openNamelessFile();
    // On one host a death is certain, so even a minority may wait for replacements.
    const defaults = {
      RINGWIRE_QUORUM: 'survivors',
      ...(!restarts && { RINGWIRE_REPLACEMENT_WAIT_MS: '0' }),
    };
    this.env = { ...defaults, ...env, RINGWIRE_JOIN_FILE: this.joinFile };
  }

  /** Those of the `started` processes that are the job's ranks. Empty until the job has formed. */
  async ranksAmong(started: readonly number[]): Promise<number[]> {
    const invitation = await readJoinFile(this.joinFile).catch(() => undefined);
    if (invitation)
      this.members = invitation.cards.map(([, { pid }]) => pid).filter((pid) => started.includes(pid));
    return this.members;
  }
}
