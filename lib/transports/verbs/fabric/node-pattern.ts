/** The Fabric Manager's patterns for node descriptions. Pure. */

const PORT_RANGE = /:\[(\d+)-(\d+)\]$/;
/** A range of numbers with the digits that follow it, or any one character. */
const TOKEN = /\[(\d+)-(\d+)\](\d*)|[^]/g;
const WILD = /^[\w\s,=.-]*/;

/** Where in `text` a token that begins at `at` can end. */
function endsOf([token, first, last, suffix]: RegExpMatchArray, text: string, at: number): number[] {
  const rest = text.slice(at);
  if (token === '*' || token === '?') {
    const most = Math.min(WILD.exec(rest)![0].length, token === '?' ? 1 : Infinity);
    return Array.from({ length: most + 1 }, (_, taken) => at + taken);
  }
  if (first === undefined) return rest.startsWith(token) ? [at + 1] : [];
  // A range takes a whole number: node[1-4]* does not match node12.
  const [digits] = /^\d*/.exec(rest)!;
  const number = Number(digits.slice(0, digits.length - suffix.length));
  const spelt = String(number).padStart(first.length, '0') + suffix;
  return digits === spelt && number >= Number(first) && number <= Number(last) ? [at + digits.length] : [];
}

/**
 * `*` is any run of letters, digits, spaces and `_,=.-`, or of anything at an end of the pattern; `?` is at most one
 * of those; `[06-10]` is a number with that padding. It follows all ways at once, so no pattern takes long.
 */
export function matchesPattern(pattern: string, text: string): boolean {
  let places = pattern.startsWith('*') ? [...Array(text.length + 1).keys()] : [0];
  for (const token of pattern.matchAll(TOKEN)) {
    places = [...new Set(places.flatMap((at) => endsOf(token, text, at)))];
    if (places.length === 0) return false;
  }
  return pattern.endsWith('*') || places.includes(text.length);
}

/** A pattern that ends in `:[1-2]` selects only those ports of a node. */
export function matchesNode(pattern: string, description: string, port: number): boolean {
  const [, first = 0, last = Infinity] = PORT_RANGE.exec(pattern) ?? [];
  return (
    port >= Number(first) &&
    port <= Number(last) &&
    matchesPattern(pattern.replace(PORT_RANGE, ''), description)
  );
}
