/** Logic with several collectives is written once, as a generator that yields each, and run awaited or blocking. */
import type { Communicator } from '../communicator.js';

const NAMES = ['allreduce', 'allgather', 'reduceScatter', 'broadcast', 'allgatherObject'] as const;
type Name = (typeof NAMES)[number];

/** A communicator's calls in one of their forms. What they return is to be yielded. */
export type Calls = {
  readonly [Call in Name]: (...params: Parameters<Communicator[`${Call}Sync`]>) => unknown;
} & { readonly blocking: boolean };

export type Steps<Result> = Generator<unknown, Result, unknown>;

function callsOf(comm: Communicator, blocking: boolean): Calls {
  const calls = NAMES.map((name) => [name, comm[blocking ? (`${name}Sync` as const) : name].bind(comm)]);
  return { ...Object.fromEntries(calls), blocking } as Calls;
}

export function runBlocking<Result>(comm: Communicator, logic: (calls: Calls) => Steps<Result>): Result {
  const steps = logic(callsOf(comm, true));
  let step = steps.next();
  while (!step.done) step = steps.next(step.value);
  return step.value;
}

export async function runAwaited<Result>(
  comm: Communicator,
  logic: (calls: Calls) => Steps<Result>,
): Promise<Result> {
  const steps = logic(callsOf(comm, false));
  let step = steps.next();
  while (!step.done) {
    step = await Promise.resolve(step.value).then(
      (value) => steps.next(value),
      (error) => steps.throw(error),
    );
  }
  return step.value;
}
