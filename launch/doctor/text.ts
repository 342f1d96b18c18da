/** The report for people. */
import { hexKey } from '../../lib/transports/verbs/choice.js';
import type { PortReport } from './rdma.js';
import type { Report } from './report.js';
import { formatRate } from './survey.js';

type Host = Report['hosts'][number];
type Entry = [label: string, lines: string[]];

const LABEL_WIDTH = 12;
const WIDTH = 110;
const HOSTS_NAMED = 8;

function layOut(entries: readonly Entry[]): string[] {
  return entries.flatMap(([label, lines]) =>
    lines.map((line, i) => `  ${(i ? '' : label).padEnd(LABEL_WIDTH)}${line}`),
  );
}

function fill(words: readonly string[]): string[] {
  const lines: string[] = [];
  for (const word of words) {
    if (lines.length > 0 && lines.at(-1)!.length + word.length < WIDTH - LABEL_WIDTH)
      lines.push(`${lines.pop()} ${word}`);
    else lines.push(word);
  }
  return lines;
}

function table(rows: readonly string[][]): string[] {
  const widths = rows[0].map((_, column) =>
    rows.reduce((most, row) => Math.max(most, row[column].length), 0),
  );
  return rows.map((row) =>
    `  ${row.map((cell, column) => cell.padEnd(widths[column])).join('  ')}`.trimEnd(),
  );
}

function describePort({
  name,
  state,
  linkLayer,
  gigabits,
  gids,
  pkeys,
  errorCounters,
  chosen,
  passedOver,
}: PortReport): string[] {
  const use = chosen
    ? `chosen (${chosen.network}, GID ${chosen.gidIndex}, PKey ${hexKey(chosen.pkey)})`
    : `not used: ${passedOver}`;
  const counters = Object.entries(errorCounters);
  const risen = counters.filter(([, count]) => count > 0).map(([counter, count]) => `${counter} ${count}`);
  return [
    `${name}: ${state}, ${linkLayer}, ${gigabits} Gb/s, ${use}`,
    ...gids.map(
      ({ index, address, version }) =>
        `  GID ${index}: ${address}${linkLayer === 'Ethernet' ? ` (RoCE v${version})` : ''}`,
    ),
    `  PKeys: ${pkeys.map(hexKey).join(', ') || 'none'}`,
    `  error counters: ${risen.join(', ') || `all ${counters.length} are zero`}`,
  ];
}

function describeFabric({ fabric }: Host): string[] {
  if (!fabric) return [];
  const { name, instances, pkey, serviceLevel, maxMtu = 'unlimited', ports } = fabric;
  return [
    `${name} (${instances.join(', ')}): PKey ${hexKey(pkey)}, SL ${serviceLevel}, maximum MTU ${maxMtu}`,
    ...ports.map(
      (port) =>
        `${port.name} ${JSON.stringify(port.description)}: membership ${port.membership}, rack ${port.rack ?? 'unknown'}`,
    ),
  ];
}

function describeSettings({ settings }: Host): Entry[] {
  const rows = Object.entries(settings).map(([name, { value, source }]) => ({
    text: `${name}=${value === null ? 'unset' : JSON.stringify(value)}`,
    source,
  }));
  return [
    [
      'Settings',
      rows.filter(({ source }) => source !== 'default').map(({ text, source }) => `${text} (from ${source})`),
    ],
    ['Defaults', fill(rows.filter(({ source }) => source === 'default').map(({ text }) => text))],
  ];
}

function describeHost(host: Host): string[] {
  const { launcher, addons, rdma, limits, interfaces } = host;
  const place = 'rank' in launcher ? ` (${launcher.kind}), rank ${launcher.rank}` : '';
  const locked = limits.lockedBytes === null ? 'unlimited' : `${limits.lockedBytes / 1024} KiB`;
  const entries: Entry[] = [
    ['Launcher', [launcher.name + place]],
    ['Addons', [`core ${addons.core}, verbs ${addons.verbs}, PMIx ${addons.pmix}`]],
    [
      'RDMA',
      [...(rdma.unusable ? [`not in use: ${rdma.unusable}`] : []), ...rdma.ports.flatMap(describePort)],
    ],
    ['Fabric', describeFabric(host)],
    ['Limits', [`locked memory ${locked}, descriptors ${limits.descriptors ?? 'unlimited'}`]],
    [
      'Interfaces',
      interfaces.map(
        ({ name, address, prefix, offered }) =>
          `${name} ${address}/${prefix}${offered ? '' : ' (not offered to peers)'}`,
      ),
    ],
    ...describeSettings(host),
  ];
  return [`Host ${host.name}, Node ${host.node}`, ...layOut(entries)];
}

function listHosts({ ranks, hosts }: Report): string[] {
  const rows = hosts.map(({ name, node, rdma, interfaces, fabric }) => [
    name,
    node,
    rdma.unusable ? 'none' : rdma.ports.flatMap((port) => (port.chosen ? port.name : [])).join(','),
    interfaces.find(({ offered }) => offered)?.address ?? 'none',
    fabric?.ports.find(({ rack }) => rack)?.rack ?? '-',
  ]);
  const title = `Job of ${ranks} ${ranks === 1 ? 'rank' : 'ranks'} on ${hosts.length} ${hosts.length === 1 ? 'host' : 'hosts'}`;
  return [title, ...table([['Host', 'Node', 'RDMA ports', 'Address', 'Rack'], ...rows])];
}

function listLinks({ links }: Report): string[] {
  const rows = links.map(({ ranks, hosts, transport, latencyUs, bytesPerSecond, slow }) => [
    ...hosts.map((host, end) => `${host} (rank ${ranks[end]})`),
    transport,
    `${latencyUs} us`,
    ...bytesPerSecond.map(formatRate),
    slow ? 'SLOW' : '',
  ]);
  return ['Links', ...table([['From', 'To', 'Transport', 'Latency', 'There', 'Back', ''], ...rows])];
}

function listProblems(problems: Report['problems'], nameHosts: boolean): string[] {
  const entries = problems.flatMap(({ severity, what, fix, hosts }): Entry[] => {
    const more = hosts.length > HOSTS_NAMED ? ` and ${hosts.length - HOSTS_NAMED} more` : '';
    const where =
      nameHosts && hosts.length > 0 ? `On ${hosts.slice(0, HOSTS_NAMED).join(', ')}${more}: ` : '';
    return [
      [severity, [where + what]],
      ['', [`Fix: ${fix}`]],
    ];
  });
  return problems.length > 0 ? ['Problems', ...layOut(entries)] : ['No problems found.'];
}

export function formatReport(report: Report): string {
  const { ranks, hosts, links, problems } = report;
  const sections = [
    ...hosts.slice(0, 1).map(describeHost),
    ...(ranks > 0 ? [listHosts(report)] : []),
    ...(links.length > 0 ? [listLinks(report)] : []),
    listProblems(problems, hosts.length > 1),
  ];
  return sections.map((lines) => lines.join('\n')).join('\n\n');
}
