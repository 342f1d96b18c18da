import type { Settings } from '../../lib/settings.js';
import { addressPort, FULL_MEMBER } from '../../lib/transports/verbs/choice.js';
import { type Port, portName, readErrorCounters } from '../../lib/transports/verbs/ports.js';
import { probeVerbs, surveyPorts } from '../../lib/transports/verbs/probe.js';
import { attempt, error, type Problem, warning } from './problem.js';

export interface PortReport extends Omit<Port, 'device' | 'port' | 'distance'> {
  readonly name: string;
  readonly errorCounters: Readonly<Record<string, number>>;
  /** Present if a rank would use the port. */
  readonly chosen?: { readonly network: string; readonly gidIndex: number; readonly pkey: number };
  /** Why it would not. */
  readonly passedOver?: string;
}

export interface RdmaReport {
  readonly ports: readonly PortReport[];
  /** Why a rank here would not use verbs, if it would not. */
  readonly unusable?: string;
}

/** Other counters rise on a healthy fabric too: when it is congested, or a peer exits. */
const TELLING_COUNTERS: readonly [names: RegExp, fix: string][] = [
  [
    /symbol_error|link_downed|link_error_recovery|link_integrity|port_rcv_errors|physical_errors|icrc/,
    'If they keep rising, reseat or replace its cable, and check its switch port.',
  ],
  [/constraint_errors/, 'Packets had a PKey that the port lacks. Check pkey or virtualFabric.'],
];

/** A link may go down once while its host starts. */
const HARMLESS: Record<string, number | undefined> = { link_downed: 1 };

export function counterProblems({
  name,
  errorCounters,
}: Pick<PortReport, 'name' | 'errorCounters'>): Problem[] {
  return TELLING_COUNTERS.flatMap(([names, fix]) => {
    const counts = Object.entries(errorCounters).filter(
      ([counter, count]) => count > (HARMLESS[counter] ?? 0) && names.test(counter),
    );
    const list = counts.map(([counter, count]) => `${counter} ${count}`).join(', ');
    return list ? [warning(`${name} has counted errors: ${list}.`, fix)] : [];
  });
}

/** The transport gives its reasons as "cause (remedy)". */
function splitReason(reason: string): [what: string, fix: string] {
  const [, cause = reason, remedy = 'use another adapter, or TCP'] = /^(.*) \((.*)\)$/s.exec(reason) ?? [];
  return [`${cause}.`, `${remedy[0].toUpperCase()}${remedy.slice(1)}.`];
}

export function examineRdma(settings: Settings, problems: Problem[]): RdmaReport {
  const { ports, chosen, refused } = surveyPorts(settings);
  const reports = ports.map((port): PortReport => {
    const name = portName(port);
    const { state, linkLayer, gigabits, gids } = port;
    const pkeys = port.pkeys.filter((key) => key & ~FULL_MEMBER);
    const facts = { name, state, linkLayer, gigabits, gids, pkeys, errorCounters: readErrorCounters(port) };
    const choice = chosen.find((other) => portName(other) === name);
    if (choice)
      return { ...facts, chosen: { network: choice.network, gidIndex: choice.gid.index, pkey: choice.pkey } };
    return {
      ...facts,
      passedOver: refused.find((why) => why.startsWith(`${name} `)) ?? 'it is not in devices',
    };
  });
  problems.push(...reports.filter((port) => port.chosen).flatMap(counterProblems));

  const fix = 'Correct devices, gidIndex, pkey or virtualFabric, or unset them.';
  const card = attempt(problems, fix, () => probeVerbs(settings));
  if (card === undefined) return { ports: reports, unusable: 'the settings cannot be met' };
  if (typeof card === 'object') return { ports: reports };
  const wanted = settings.transport === 'verbs' || (settings.transport === 'auto' && ports.length > 0);
  const complain = settings.transport === 'verbs' ? error : warning;
  const faults = ports.map((port) => addressPort(port, {})).filter((fault) => typeof fault === 'string');
  const reasons = faults.length > 0 && faults.length === ports.length ? faults : [card];
  if (wanted)
    problems.push(...reasons.map((reason) => complain(...splitReason(`Verbs cannot be used: ${reason}`))));
  return { ports: reports, unusable: card };
}
