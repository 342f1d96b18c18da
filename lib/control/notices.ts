import type { Notice } from './protocol.js';

const isText = (value: unknown): boolean => typeof value === 'string';
const isObject = (value: unknown): boolean => typeof value === 'object' && value !== null;
const areIntegers = (list: unknown): boolean => Array.isArray(list) && list.every(Number.isSafeInteger);
const isNewcomer = (entry: unknown): boolean =>
  Array.isArray(entry) && Number.isSafeInteger(entry[0]) && isObject(entry[1]);

/** Checked before a notice is passed on, or every rank that passed on a malformed one would be cut off for it. */
export function isWellFormed(notice: Notice | undefined): boolean {
  switch (notice?.is) {
    case 'lost':
      return Number.isSafeInteger(notice.member) && isText(notice.reason);
    case 'failed':
      return (
        isText(notice.group) &&
        isText(notice.fault?.code) &&
        isText(notice.fault.message) &&
        areIntegers(notice.fault.ranks)
      );
    case 'decided':
      return (
        isText(notice.group) &&
        areIntegers(notice.decision?.members) &&
        Array.isArray(notice.decision.newcomers) &&
        notice.decision.newcomers.every(isNewcomer)
      );
    default:
      return false;
  }
}
