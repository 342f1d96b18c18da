// For rank scripts: passes values to the test that started them.

export const REPORT_PREFIX = '@report ';

const RANK_VARIABLES = ['PMI_RANK', 'PMIX_RANK', 'RANK', 'SLURM_PROCID', 'JOB_COMPLETION_INDEX'];

function launchedRank() {
  return Number(RANK_VARIABLES.map((name) => process.env[name]).find(Boolean) ?? 0);
}

/** Errors keep their name, message and own fields. Typed arrays become arrays, and BigInts strings. */
function plain(_, value) {
  if (value instanceof Error) return { ...value, name: value.name, message: value.message };
  if (ArrayBuffer.isView(value)) return Array.from(value);
  return typeof value === 'bigint' ? String(value) : value;
}

/** Prints `value` as one line of JSON, filed under the rank that the launcher gave this process. */
export function report(value, rank = launchedRank()) {
  console.log(REPORT_PREFIX + JSON.stringify({ rank, value }, plain));
}
