import { messageOf } from '../../lib/errors.js';

export interface Problem {
  /** An error stops a job. With a warning it runs, but maybe slowly or not at every size. */
  readonly severity: 'error' | 'warning';
  readonly what: string;
  readonly fix: string;
}

export const error = (what: string, fix: string): Problem => ({ severity: 'error', what, fix });
export const warning = (what: string, fix: string): Problem => ({ severity: 'warning', what, fix });

/** ringwire's errors give the cause, and then the remedy. `fix` is for those that are only one sentence. */
export function problemOf(thrown: unknown, fix: string): Problem {
  const [, cause, remedy] = /^(.*?\.)\s+([A-Z].*)$/s.exec(messageOf(thrown)) ?? [];
  return error(cause ?? messageOf(thrown), remedy ?? fix);
}

/** Returns undefined, and notes the problem, if `step` throws. */
export function attempt<T>(problems: Problem[], fix: string, step: () => T): T | undefined {
  try {
    return step();
  } catch (thrown) {
    problems.push(problemOf(thrown, fix));
    return undefined;
  }
}
