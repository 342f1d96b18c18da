import {
  resolveSettings,
  SETTINGS,
  type Settings,
  unknownVariables,
  variableOf,
} from '../../lib/settings.js';
import { describeTuning } from '../../lib/tuning.js';
import { attempt, type Problem, warning } from './problem.js';

export interface SettingReport {
  /** Null if unset. */
  readonly value: unknown;
  /** `default`, the variable, or `fabricConfig`. */
  readonly source: string;
}

/** Reads each variable by itself, so that one bad value does not hide the next. */
export function readSettings(environment: NodeJS.ProcessEnv, problems: Problem[]): Settings {
  for (const [variable, nearest] of unknownVariables(environment))
    problems.push(warning(`${variable} is not a setting and has no effect.`, `Unset it, or use ${nearest}.`));
  const valid = Object.keys(SETTINGS)
    .map(variableOf)
    .filter((variable) => environment[variable] !== undefined)
    .map((variable) => ({ [variable]: environment[variable] }))
    .filter((one) => attempt(problems, 'Correct it, or unset it.', () => resolveSettings({}, one)));
  return resolveSettings({}, Object.assign({}, ...valid) as NodeJS.ProcessEnv);
}

export function describeSettings(given: Settings, effective: Settings): Record<string, SettingReport> {
  const entries = (Object.keys(SETTINGS) as (keyof Settings)[]).map((name): [string, SettingReport] => {
    const own = given[name] === SETTINGS[name].fallback ? 'default' : variableOf(name);
    const value = name === 'tuning' ? effective.tuning && describeTuning(effective.tuning) : effective[name];
    return [name, { value: value ?? null, source: effective[name] === given[name] ? own : 'fabricConfig' }];
  });
  return Object.fromEntries(entries);
}
