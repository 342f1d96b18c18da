// From the contestants' times to ratios, a table and a plot.
import { plot } from '../../dist/launch/bench/plot.js';

export const FORMAT = { format: 'ringwire-compare', version: 1 };

const least = (lists) => lists[0].map((_, size) => Math.min(...lists.map((times) => times[size])));

/** Each contestant has `runs`, lists of microseconds by size. Ours also get ratios: above 1, ringwire is ahead. */
export function summarise(peers, ours) {
  const withBest = ({ name, runs }) => ({ name, bestUs: least(runs), runs });
  const fastestPeer = least(peers.flatMap(({ runs }) => runs));
  return {
    peers: peers.map(withBest),
    ours: ours.map(withBest).map((contestant) => {
      const ratios = contestant.bestUs.map((time, size) => fastestPeer[size] / time);
      const mean = Math.exp(ratios.reduce((sum, ratio) => sum + Math.log(ratio), 0) / ratios.length);
      return { ...contestant, ratios, mean, worst: Math.min(...ratios) };
    }),
  };
}

export function toTable({ collective, ranks, transport, sizes, peers, ours }) {
  const row = (name, cells) => name.padEnd(22) + cells.map((cell) => String(cell).padStart(11)).join('');
  const verdicts = ours.map(
    ({ name, mean, worst }) => `${name} ${mean.toFixed(2)}x (worst ${worst.toFixed(2)}x)`,
  );
  return [
    row('bytes', sizes),
    ...[...peers, ...ours].map(({ name, bestUs }) =>
      row(
        name,
        bestUs.map((time) => time.toFixed(2)),
      ),
    ),
    ...ours.map(({ name, ratios }) =>
      row(
        `${name} ratio`,
        ratios.map((ratio) => `${ratio.toFixed(2)}x`),
      ),
    ),
    `${collective}, ${ranks} ranks, ${transport}: ${verdicts.join('; ')}`,
  ].join('\n');
}

export function toSvg({ collective, ranks, transport, sizes, peers, ours }) {
  const linesOf = (contestants, field) =>
    contestants.map((contestant) => ({
      label: contestant.name,
      points: sizes.map((bytes, size) => [bytes, contestant[field][size]]),
    }));
  return plot([
    {
      title: `${collective}, ${ranks} ranks, ${transport}: time`,
      unit: 'µs',
      scale: 'log',
      lines: linesOf([...ours, ...peers], 'bestUs'),
    },
    {
      title: 'Speed against the fastest peer',
      unit: 'times',
      scale: 'linear',
      lines: linesOf(ours, 'ratios'),
      mark: { value: 1, label: 'the fastest peer' },
    },
  ]).source;
}
