/**
 * How every rank gets every card without each reading them all from the launcher's store: rank 0 reads them,
 * and they go down a tree of control connections.
 */
const FAN_OUT = 8;

export function parentOf(member: number): number {
  return Math.floor((member - 1) / FAN_OUT);
}

/** How many members pass the cards on between rank 0 and this one. */
export function relaysTo(member: number): number {
  return member <= FAN_OUT ? 0 : 1 + relaysTo(parentOf(member));
}

/** The cards that a member reads from the store. */
export function cardsToRead(member: number, size: number): number[] {
  return member === 0 ? Array.from({ length: size - 1 }, (_, index) => index + 1) : [parentOf(member)];
}
