import { randomBytes } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';

import { errnoOf, messageOf, RingwireError } from '../../errors.js';

export interface Secret {
  readonly value: string;
  /** For messages: the variable or the file. */
  readonly source: string;
}

/** Ranks race to make it, perhaps over NFS. A link lets one win, and never shows a half-written file. */
function createFile(path: string): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const draft = `${path}.${randomBytes(8).toString('hex')}`;
  try {
    writeFileSync(draft, `${randomBytes(32).toString('hex')}\n`, { mode: 0o600, flag: 'wx', flush: true });
    linkSync(draft, path);
  } catch (error) {
    if (errnoOf(error) !== 'EEXIST') throw error;
  } finally {
    rmSync(draft, { force: true });
  }
}

function readFile(path: string): string {
  if (!existsSync(path)) createFile(path);
  const { mode, uid } = statSync(path);
  if (uid !== process.geteuid?.()) throw new Error('it belongs to another user');
  if (mode & 0o077) throw new Error('other users have access to it');
  const value = readFileSync(path, 'utf8').trim();
  if (!value) throw new Error('it is empty');
  return value;
}

/** What the ranks of a job without PMI have in common before they meet. */
export function sharedSecret(env: NodeJS.ProcessEnv): Secret {
  const value = env.RINGWIRE_SECRET?.trim();
  if (value) return { value, source: 'RINGWIRE_SECRET' };
  const source = join(env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'ringwire', 'secret');
  try {
    return { value: readFile(source), source };
  } catch (cause) {
    const message =
      `Cannot use the secret file ${source}: ${messageOf(cause)}. Set RINGWIRE_SECRET to the same random ` +
      'text for every rank, or remove the file so that a new one is made.';
    throw new RingwireError('ERR_BOOTSTRAP', message, [], { cause });
  }
}
