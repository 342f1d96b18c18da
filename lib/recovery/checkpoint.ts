/**
 * A checkpoint file, little-endian:
 *
 *     0   "RINGWIRE"           12  the outline's length (uint32)
 *     8   version (uint32)     16  the step (float64)
 *     24  the outline, the SHA-256 of all before it, each array's bytes, and the SHA-256 of those
 *
 * The outline has a checksum of its own, so nothing damaged is ever parsed or allocated for.
 */
import { createHash, randomBytes } from 'node:crypto';
import { type FileHandle, mkdir, open, readdir, rename, rm } from 'node:fs/promises';
import { hostname } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';

import { checkInteger } from '../api/request.js';
import { errnoOf, messageOf } from '../errors.js';
import { blankSnapshot, piecesOf, type Snapshot, stateOf, takeSnapshot } from './snapshot.js';

const MAGIC = 'RINGWIRE';
const VERSION = 1;
const HASH_BYTES = 32;

const enum At {
  Version = 8,
  OutlineBytes = 12,
  Step = 16,
  Outline = 24,
}

export interface Checkpoint<State> {
  readonly state: State;
  readonly step: number;
}

/** A state after `step` steps. */
export interface Commit {
  readonly snapshot: Snapshot;
  readonly step: number;
}

export class CheckpointError extends Error {
  override readonly name = 'CheckpointError';
  readonly code = 'ERR_CHECKPOINT';

  constructor(
    action: 'read' | 'write',
    readonly path: string,
    cause: unknown,
  ) {
    super(`Cannot ${action} the checkpoint ${path}: ${messageOf(cause)}.`, { cause });
  }
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return errnoOf(error) !== 'ESRCH';
  }
}

/** Removes what writers on this host left when they were killed. A restarted container has the same pid again. */
async function removeDrafts(folder: string, prefix: string): Promise<void> {
  for (const name of await readdir(folder)) {
    const pid = name.startsWith(prefix) && /^(\d+)-\w+\.draft$/.exec(name.slice(prefix.length))?.[1];
    if (pid && (Number(pid) === process.pid || !isRunning(Number(pid))))
      await rm(join(folder, name), { force: true });
  }
}

async function using<T>(opening: Promise<FileHandle>, use: (file: FileHandle) => Promise<T>): Promise<T> {
  const file = await opening;
  return use(file).finally(() => file.close());
}

async function write(path: string, { snapshot, step }: Commit): Promise<void> {
  const [folder, prefix] = [dirname(path), `.${basename(path)}.${hostname()}-`];
  const draft = join(folder, `${prefix}${process.pid}-${randomBytes(4).toString('hex')}.draft`);
  try {
    const head = Buffer.alloc(At.Outline, MAGIC);
    head.writeUInt32LE(VERSION, At.Version);
    head.writeUInt32LE(snapshot.outline.length, At.OutlineBytes);
    head.writeDoubleLE(step, At.Step);
    await mkdir(folder, { recursive: true });
    await removeDrafts(folder, prefix);
    await using(open(draft, 'wx'), async (file) => {
      for (const section of [[head, snapshot.outline], snapshot.arrays]) {
        const hash = createHash('sha256');
        for (const piece of piecesOf(section)) {
          hash.update(piece);
          await file.writeFile(piece);
        }
        await file.writeFile(hash.digest());
      }
      await file.sync();
    });
    await rename(draft, path);
    await using(open(folder), (directory) => directory.sync());
  } catch (cause) {
    await rm(draft, { force: true }).catch(() => undefined);
    throw new CheckpointError('write', path, cause);
  }
}

/** By file, the last write that is under way. */
const writes = new Map<string, Promise<void>>();

/** Writes to one file take turns, or a slow one would replace a later one. */
export function writeCommit(path: string, commit: Commit): Promise<void> {
  const [file, start] = [resolve(path), (): Promise<void> => write(path, commit)];
  const turn = (writes.get(file)?.then(start, start) ?? start()).finally(() => {
    if (writes.get(file) === turn) writes.delete(file);
  });
  writes.set(file, turn);
  return turn;
}

function damage(what: string): Error {
  return new Error(`it is damaged (${what}). Use another copy, or remove it to start afresh`);
}

async function fill<T extends Uint8Array>(file: FileHandle, piece: T): Promise<T> {
  for (let done = 0; done < piece.length;) {
    const { bytesRead } = await file.read(piece, done, piece.length - done, null);
    if (bytesRead === 0) throw damage('it ends too soon');
    done += bytesRead;
  }
  return piece;
}

async function fillSection(
  file: FileHandle,
  arrays: Snapshot['arrays'],
  hash = createHash('sha256'),
): Promise<void> {
  for (const piece of piecesOf(arrays)) hash.update(await fill(file, piece));
  if (!hash.digest().equals(await fill(file, Buffer.alloc(HASH_BYTES)))) throw damage('a checksum is wrong');
}

async function readOutline(file: FileHandle): Promise<{ step: number; outline: Uint8Array }> {
  const head = await fill(file, Buffer.alloc(At.Outline));
  if (head.toString('latin1', 0, At.Version) !== MAGIC) throw new Error('it is not a ringwire checkpoint');
  const version = head.readUInt32LE(At.Version);
  if (version !== VERSION)
    throw new Error(`it has format version ${version}, and this ringwire reads version ${VERSION}`);
  const bytes = head.readUInt32LE(At.OutlineBytes);
  if (bytes > (await file.stat()).size) throw damage('it ends too soon');
  const outline = Buffer.alloc(bytes);
  await fillSection(file, [outline], createHash('sha256').update(head));
  return { step: head.readDoubleLE(At.Step), outline };
}

/** Undefined if there is no such file. */
async function reading<T>(path: string, read: (file: FileHandle) => Promise<T>): Promise<T | undefined> {
  try {
    return await using(open(path), read);
  } catch (cause) {
    if (errnoOf(cause) === 'ENOENT') return undefined;
    throw new CheckpointError('read', path, cause);
  }
}

export async function readStep(path: string): Promise<number | undefined> {
  return (await reading(path, readOutline))?.step;
}

export function readCommit(path: string): Promise<Commit | undefined> {
  return reading(path, async (file) => {
    const { step, outline } = await readOutline(file);
    const snapshot = blankSnapshot(outline);
    await fillSection(file, snapshot.arrays);
    if ((await file.read(Buffer.alloc(1), 0, 1, null)).bytesRead > 0) throw damage('it goes on past its end');
    return { snapshot, step };
  });
}

/** Saves the state as it is at the call. The file at `path` stays whole until the new one is on disk. */
export async function saveCheckpoint(path: string, state: object, step = 0): Promise<void> {
  checkInteger('step', step, 0, Number.MAX_SAFE_INTEGER);
  await writeCommit(path, { snapshot: takeSnapshot(state), step });
}

/** Undefined if there is no such file. A damaged one is refused. */
export async function loadCheckpoint<State extends object = Record<string, unknown>>(
  path: string,
): Promise<Checkpoint<State> | undefined> {
  const commit = await readCommit(path);
  return commit && { state: stateOf(commit.snapshot) as State, step: commit.step };
}
