/** The file through which a process finds a running job. It holds the job's secret, so only its owner may read it. */
import { randomBytes } from 'node:crypto';
import { open, rename, rm, writeFile } from 'node:fs/promises';

import { errnoOf, messageOf, RingwireError } from '../errors.js';
import type { Card } from './card.js';

const READS = 20;

export interface Invitation {
  /** In hexadecimal. */
  readonly secret: string;
  /** Whether the ranks listen on more than loopback. */
  readonly remote: boolean;
  readonly settings: Record<string, string>;
  readonly cards: readonly (readonly [member: number, card: Card])[];
}

function unusable(path: string, cause: unknown): RingwireError {
  const message = `Cannot use the join file ${path}: ${messageOf(cause)}. Give joinFile a new name in a folder of your own that every rank can write to.`;
  return new RingwireError('ERR_CONFIG', message, [], { cause });
}

/** `ringwire run` lends a file that has no name, so that a kill leaves nothing behind. It can only be overwritten. */
function isNameless(path: string): boolean {
  return path.startsWith('/proc/');
}

export async function writeJoinFile(path: string, invitation: Invitation): Promise<void> {
  const text = `${JSON.stringify({ ringwire: 1, ...invitation })}\n`;
  const draft = `${path}.${randomBytes(8).toString('hex')}`;
  try {
    // Never truncated, or a reader would take it for unwritten. Only its first line counts.
    if (isNameless(path)) return await writeFile(path, text, { flag: 'r+' });
    await writeFile(draft, text, { mode: 0o600, flag: 'wx' });
    await rename(draft, path);
  } catch (cause) {
    await rm(draft, { force: true }).catch(() => undefined);
    throw unusable(path, cause);
  }
}

/** Undefined if no job has written it yet. Any other file is refused, so that no job overwrites it. */
export async function readJoinFile(path: string, tries = READS): Promise<Invitation | undefined> {
  let file;
  try {
    file = await open(path);
    const [{ mode, uid }, text] = [await file.stat(), await file.readFile('utf8')];
    if (text === '') return undefined;
    if (!text.startsWith('{"ringwire":1,')) throw new Error('it holds something else');
    if (uid !== process.geteuid?.() || mode & 0o077) throw new Error('other users have access to it');
    return JSON.parse(text.split('\n')[0]) as Invitation;
  } catch (cause) {
    const beingWritten = errnoOf(cause) === 'ESTALE' || (cause instanceof SyntaxError && isNameless(path));
    if (beingWritten && tries > 1) return await readJoinFile(path, tries - 1);
    if (errnoOf(cause) === 'ENOENT') return undefined;
    throw unusable(path, cause);
  } finally {
    await file?.close();
  }
}
