/** Questions and answers over any channel of messages. */
import { type ErrorCode, errnoOf, messageOf, RingwireError } from '../errors.js';
import type { Outcome } from './protocol.js';

export async function outcomeOf(answer: () => unknown): Promise<Outcome> {
  try {
    return { result: await answer() };
  } catch (error) {
    const ranks = error instanceof RingwireError ? error.ranks : undefined;
    return { error: { message: messageOf(error), code: errnoOf(error), ranks } };
  }
}

export function resultOf(outcome: Outcome): unknown {
  if ('result' in outcome) return outcome.result;
  const { message, code, ranks } = outcome.error;
  throw ranks
    ? new RingwireError(code as ErrorCode, message, ranks)
    : Object.assign(new Error(message), { code });
}

export class OpenQuestions {
  private readonly open = new Map<
    number,
    { resolve: (result: never) => void; reject: (error: Error) => void }
  >();
  private lastId = 0;

  get count(): number {
    return this.open.size;
  }

  ask<Result>(send: (id: number) => void): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.open.set(++this.lastId, { resolve, reject });
      send(this.lastId);
    });
  }

  answer(id: number, outcome: Outcome): void {
    const question = this.open.get(id);
    this.open.delete(id);
    try {
      question?.resolve(resultOf(outcome) as never);
    } catch (error) {
      question?.reject(error as Error);
    }
  }

  rejectAll(error: Error): void {
    for (const { reject } of this.open.values()) reject(error);
    this.open.clear();
  }
}
