import { describeSeries, type Result, SERIES_FIELDS } from './results.js';

function keyOf(result: Result): string {
  return JSON.stringify([result.bytes, ...SERIES_FIELDS.map((field) => result[field])]);
}

/** Compares medians, which one interruption does not move. A run with nothing to compare does not pass. */
export function compareWithBaseline(
  results: readonly Result[],
  baseline: readonly Result[],
  tolerancePercent: number,
): { passed: boolean; lines: string[] } {
  const earlier = new Map(baseline.map((result) => [keyOf(result), result]));
  const matched = results.filter((result) => earlier.has(keyOf(result)));
  if (matched.length === 0) {
    const example = (list: readonly Result[]): string =>
      list.length > 0 ? `"${describeSeries(list[0])}, ${list[0].bytes} bytes"` : 'nothing';
    const line = `Baseline: FAILED, nothing to compare. It begins with ${example(baseline)}, and this run with ${example(results)}.`;
    return { passed: false, lines: [line] };
  }
  const regressions = matched.flatMap((result) => {
    const [now, was] = [result.p50Us, earlier.get(keyOf(result))!.p50Us];
    const percent = (now / was - 1) * 100;
    return percent > tolerancePercent
      ? [
          `Regression: ${describeSeries(result)}, ${result.bytes} bytes: p50 ${now} us, was ${was} (+${percent.toFixed(0)}%)`,
        ]
      : [];
  });
  const passed = regressions.length === 0;
  const unmatched = results.length - matched.length;
  const unmeasured = earlier.size - matched.length;
  const verdict =
    `Baseline: ${passed ? 'OK' : 'FAILED'}, ${regressions.length} of ${matched.length} results more than ${tolerancePercent}% slower` +
    (unmatched > 0 ? `; ${unmatched} more are not in the baseline` : '') +
    (unmeasured > 0 ? `; ${unmeasured} of the baseline's were not measured` : '');
  return { passed, lines: [...regressions, verdict] };
}
