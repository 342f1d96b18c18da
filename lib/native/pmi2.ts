import { native } from './core.js';

export type Pmi2Reply = Readonly<Record<string, string | undefined>>;

/** See addon/pmi2.cc. */
interface Pmi2 {
  pmi2Open(fd: number): number;
  pmi2Greet(client: number): void;
  pmi2Init(client: number, rank: string, jobId: string | undefined): void;
  pmi2JobId(client: number): void;
  pmi2Put(client: number, key: string, value: string): void;
  pmi2Fence(client: number): void;
  pmi2Get(client: number, jobId: string, source: string, key: string): void;
  pmi2Abort(client: number, message: string): void;
  pmi2Finalize(client: number): void;
  pmi2Flush(client: number): boolean;
  pmi2Reply(client: number): Pmi2Reply | undefined;
}

export const pmi2 = native as typeof native & Pmi2;
