import { detectLauncher } from '../../lib/bootstrap/detect-launcher.js';
import { RingwireError } from '../../lib/errors.js';
import { examineHost, type HostReport } from './host.js';
import { examineJob, type Findings } from './job.js';
import { type Problem, problemOf } from './problem.js';
import { findSlowLinks, linkProblems, type LinkReport } from './survey.js';

export interface Report {
  /** Whether no problem is an error. */
  readonly ok: boolean;
  /** How many ranks were connected. */
  readonly ranks: number;
  readonly hosts: readonly Omit<HostReport, 'problems'>[];
  readonly links: readonly (LinkReport & { readonly slow: boolean })[];
  /** Errors first. `hosts` is empty for a problem of the whole job. */
  readonly problems: readonly (Problem & { readonly hosts: readonly string[] })[];
}

/** A problem that many hosts have is listed once. */
export function compile(ranks: number, { hosts, links }: Findings, ofJob: readonly Problem[] = []): Report {
  const slow = findSlowLinks(links);
  const merged = new Map<string, Problem & { hosts: string[] }>();
  const note = (problem: Problem, ...names: string[]): void => {
    if (!merged.has(problem.what)) merged.set(problem.what, { ...problem, hosts: [] });
    merged.get(problem.what)!.hosts.push(...names);
  };
  const facts = hosts.map(({ problems, ...host }) => {
    for (const problem of problems) note(problem, host.name);
    return host;
  });
  for (const problem of [...ofJob, ...linkProblems(links, slow)]) note(problem);
  const problems = [...merged.values()].sort((a, b) => a.severity.localeCompare(b.severity));
  const ok = problems.every(({ severity }) => severity !== 'error');
  return {
    ok,
    ranks,
    hosts: facts,
    links: links.map((link) => ({ ...link, slow: slow.has(link) })),
    problems,
  };
}

/** Only rank 0 has a report. Any other rank throws what kept it from the job. */
export async function examine(): Promise<Report | undefined> {
  const environment = { ...process.env };
  const alone = (...ofJob: Problem[]): Report =>
    compile(0, { hosts: [examineHost(environment)], links: [] }, ofJob);
  const launcher = detectLauncher(process.env);
  if (!('rank' in launcher)) return alone();
  try {
    const { ranks, findings } = await examineJob(environment);
    return findings && compile(ranks, findings);
  } catch (error) {
    if (!(error instanceof RingwireError) || launcher.rank !== 0) throw error;
    return alone(problemOf(error, 'Run `ringwire doctor` by itself on the hosts that it names.'));
  }
}
