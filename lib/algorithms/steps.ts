import { Area, NOBODY, type Place, type Plan, type Step } from './plan.js';

export const input = (offset = 0): Place => ({ area: Area.Input, offset });
export const output = (offset = 0): Place => ({ area: Area.Output, offset });
export const scratch = (offset = 0): Place => ({ area: Area.Scratch, offset });
export const lane = (number = 0): Place => ({ area: Area.Lane, offset: number });

/**
 * Makes every step, so that the engine sees objects of one shape. A step that sends from the caller's
 * arrays lends, unless it is told not to.
 */
export function step(count: number, parts: Partial<Step>): Step {
  const { from = NOBODY, source, operand, target, to = NOBODY, completes = 0, parks = false } = parts;
  const area = (target ?? (operand ? undefined : source))?.area;
  const lends = (parts.lends ?? true) && to !== NOBODY && (area === Area.Input || area === Area.Output);
  return { from, source, operand, target, to, count, completes, lends, parks };
}

export function copy(source: Place, target: Place, count: number): Step {
  return step(count, { source, target });
}

/** Pass `lends: false` if `source` may be overwritten before the receiver is known to have used it. */
export function send(source: Place, to: number, count: number, { lends = true } = {}): Step {
  return step(count, { source, to, lends });
}

export function copySend(source: Place, target: Place, to: number, count: number): Step {
  return step(count, { source, target, to });
}

export function receive(from: number, target: Place, count: number): Step {
  return step(count, { from, target });
}

export function receiveCopySend(from: number, target: Place, to: number, count: number): Step {
  return step(count, { from, target, to });
}

/** Passes a partial result on. It can be lent only if it has somewhere to park. */
export function receiveReduceSend(
  from: number,
  operand: Place,
  to: number,
  count: number,
  parking?: Place,
): Step {
  return step(count, { from, operand, target: parking, to, parks: parking !== undefined });
}

export function receiveReduceCopy(
  from: number,
  operand: Place,
  target: Place,
  count: number,
  completes = 0,
): Step {
  return step(count, { from, operand, target, completes });
}

export function receiveReduceCopySend(
  from: number,
  operand: Place,
  target: Place,
  to: number,
  count: number,
  completes: number,
): Step {
  return step(count, { from, operand, target, to, completes });
}

/** Drops empty stages, and works out the room that the steps need. */
export function planOf(...stages: (readonly Step[])[]): Plan {
  let scratchCount = 0;
  let lanes = 0;
  for (const stage of stages) {
    for (const { target, count } of stage) {
      if (target?.area === Area.Scratch) scratchCount = Math.max(scratchCount, target.offset + count);
      if (target?.area === Area.Lane) lanes = Math.max(lanes, target.offset + 1);
    }
  }
  return { stages: stages.filter((stage) => stage.length > 0), scratchCount, lanes };
}
