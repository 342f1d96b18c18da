/** All that one process can find out without other ranks. It sends nothing. */
import { hostname } from 'node:os';

import {
  type InterfaceAddress,
  isLocalOnly,
  listAddresses,
  ownAddresses,
} from '../../lib/bootstrap/addresses.js';
import { detectLauncher, type Launcher } from '../../lib/bootstrap/detect-launcher.js';
import type { Settings } from '../../lib/settings.js';
import { applyFabric, type Fabric, readFabric } from '../../lib/transports/verbs/fabric/index.js';
import { namesFabric } from '../../lib/transports/verbs/fabric/standing.js';
import { type Addons, BUILT, examineAddons } from './addons.js';
import { limitProblems, type Limits, readLimits } from './limits.js';
import { attempt, error, type Problem, problemOf, warning } from './problem.js';
import { examineRdma, type RdmaReport } from './rdma.js';
import { describeSettings, readSettings, type SettingReport } from './settings.js';

export interface HostReport {
  readonly name: string;
  readonly node: string;
  readonly launcher: Launcher;
  readonly addons: Addons;
  readonly rdma: RdmaReport;
  readonly fabric: Fabric | undefined;
  readonly limits: Limits;
  /** Those offered to other hosts come first, best first. */
  readonly interfaces: readonly (InterfaceAddress & { readonly offered: boolean })[];
  readonly settings: Record<string, SettingReport>;
  readonly problems: readonly Problem[];
}

function examineLauncher(addons: Addons, problems: Problem[]): Launcher {
  const launcher = detectLauncher(process.env);
  if (launcher.kind === 'unusable')
    problems.push(problemOf(launcher.problem, 'Correct the variables, or unset them.'));
  if (launcher.kind === 'pmix' && addons.pmix !== BUILT) {
    const fix = 'Install libpmix-dev or pmix-devel, then run `npm rebuild ringwire`.';
    problems.push(error(`${launcher.name} needs the PMIx addon, which is ${addons.pmix}.`, fix));
  }
  return launcher;
}

function examineInterfaces({ interfaces }: Settings, problems: Problem[]): HostReport['interfaces'] {
  const offered = attempt(problems, 'Name one of those, or unset it.', () => ownAddresses(interfaces));
  if (!interfaces && offered?.every(isLocalOnly)) {
    const fix = 'For a job on several hosts, bring up an interface with an address that they can reach.';
    problems.push(warning('No interface seems to lead to other hosts.', fix));
  }
  const others = listAddresses(true).filter(
    ({ address }) => !offered?.some((own) => own.address === address),
  );
  return [...(offered ?? []), ...others].map((entry) => ({ ...entry, offered: !others.includes(entry) }));
}

function examineFabric(settings: Settings, problems: Problem[]): Fabric | undefined {
  if (!namesFabric(settings)) return undefined;
  const fabric = attempt(problems, 'Correct the file, or fabricConfig and virtualFabric.', () =>
    readFabric(settings),
  );
  for (const { name, membership } of fabric?.ports ?? []) {
    const fix = 'Choose another fabric, or have the port added to one of its <Member> groups.';
    if (membership === 'none')
      problems.push(error(`${name} is not in the virtual fabric ${fabric?.name}.`, fix));
    if (membership === 'limited')
      problems.push(
        warning(`${name} is a limited member of ${fabric?.name}, and can reach only full members.`, fix),
      );
  }
  return fabric;
}

export function examineHost(environment = process.env): HostReport {
  const problems: Problem[] = [];
  const addons = examineAddons();
  const launcher = examineLauncher(addons, problems);
  const given = readSettings(environment, problems);
  const fabric = examineFabric(given, problems);
  const settings = fabric ? applyFabric(given, fabric).settings : given;
  const rdma = examineRdma(settings, problems);
  const limits = readLimits();
  problems.push(...limitProblems(limits, !rdma.unusable, 'size' in launcher ? launcher.size : 1));
  return {
    name: settings.hostId ?? (process.env.NODE_NAME || hostname()),
    node: process.versions.node,
    ...{ launcher, addons, rdma, fabric, limits },
    interfaces: examineInterfaces(settings, problems),
    settings: describeSettings(given, settings),
    problems,
  };
}
