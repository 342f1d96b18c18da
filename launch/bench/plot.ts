/** Line plots against message size, as SVG that needs no script, font or style sheet. */
import { type Markup, markup } from './markup.js';

export interface Line {
  readonly label: string;

  readonly points: readonly (readonly [bytes: number, value: number])[];
}

export interface Panel {
  readonly title: string;
  readonly unit: string;
  readonly scale: 'log' | 'linear';
  readonly lines: readonly Line[];
  /** A value to rule across the panel. */
  readonly mark?: { readonly value: number; readonly label: string };
}

/** Okabe and Ito's colours, which readers with colour blindness can tell apart. */
const COLOURS = ['#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#56b4e9', '#000000'];
const DASHES = ['none', '7 4', '2 3', '9 3 2 3'];
const PANEL = { width: 500, height: 320, left: 62, right: 22, top: 36, bottom: 46 };
const LEGEND = { row: 20, swatch: 36, character: 6.8 };
const MAX_SIZE_TICKS = 8;

export function formatBytes(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${Number((bytes / 1024 ** power).toPrecision(4))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

function steps(first: number, last: number, step: number): number[] {
  return Array.from(
    { length: Math.floor((last - first) / step + 1e-9) + 1 },
    (_, index) => first + index * step,
  );
}

/** Ticks that enclose the values. */
function valueTicks(values: readonly number[], scale: Panel['scale']): number[] {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  if (scale === 'log') {
    const first = Math.floor(Math.log10(low));
    return steps(first, Math.max(first + 1, Math.ceil(Math.log10(high))), 1).map((power) => 10 ** power);
  }
  const decade = 10 ** Math.floor(Math.log10(high / 6));
  const step = [1, 2, 5, 10].map((factor) => factor * decade).find((size) => high / size <= 6)!;
  return steps(0, Math.ceil(high / step) * step, step);
}

function strokeOf(number: number): { colour: string; stroke: Markup } {
  const [colour, dashes] = [
    COLOURS[number % COLOURS.length],
    DASHES[Math.floor(number / COLOURS.length) % DASHES.length],
  ];
  return {
    colour,
    stroke: markup`fill="none" stroke="${colour}" stroke-width="2" stroke-dasharray="${dashes}"`,
  };
}

function drawPanel({ title, unit, scale, lines, mark }: Panel): Markup {
  const { width, height, left, right, top, bottom } = PANEL;
  // A logarithmic axis has no 0.
  const shown = lines.map((line) => ({
    ...line,
    points: line.points.filter(([bytes, value]) => bytes > 0 && value > 0),
  }));
  const points = shown.flatMap((line) => line.points);
  if (points.length === 0) return markup``;
  const powers = points.map(([bytes]) => Math.log2(bytes));
  const first = Math.floor(Math.min(...powers));
  const last = Math.max(first + 1, Math.ceil(Math.max(...powers)));
  const ticks = valueTicks([...points.map(([, value]) => value), ...(mark ? [mark.value] : [])], scale);
  const warp = scale === 'log' ? Math.log : (value: number) => value;
  const [floor, ceiling] = [warp(ticks[0]), warp(ticks.at(-1)!)];
  const x = (bytes: number): string =>
    (left + ((Math.log2(bytes) - first) / (last - first)) * (width - left - right)).toFixed(1);
  const y = (value: number): string =>
    (top + ((ceiling - warp(value)) / (ceiling - floor)) * (height - top - bottom)).toFixed(1);
  const rule = (value: number, colour: string): Markup =>
    markup`<path d="M${left} ${y(value)}H${width - right}" stroke="${colour}"/>`;
  const number = (value: number): string => value.toLocaleString('en-US', { maximumSignificantDigits: 4 });

  const sizes = steps(first, last, Math.ceil((last - first + 1) / MAX_SIZE_TICKS)).map((power) => 2 ** power);
  return markup`
<text x="${left}" y="22" font-size="14" font-weight="600">${title} (${unit})</text>
${ticks.map((tick) => markup`${rule(tick, '#e2e2e2')}<text x="${left - 6}" y="${y(tick)}" dy="4" text-anchor="end">${number(tick)}</text>`)}
${sizes.map((size) => markup`<path d="M${x(size)} ${top}V${height - bottom}" stroke="#e2e2e2"/><text x="${x(size)}" y="${height - bottom + 17}" text-anchor="middle">${formatBytes(size)}</text>`)}
<text x="${(left + width - right) / 2}" y="${height - 10}" text-anchor="middle">Message size</text>
${mark ? markup`${rule(mark.value, '#555')}<text x="${width - right - 4}" y="${y(mark.value)}" dy="14" text-anchor="end" fill="#555">${mark.label}</text>` : ''}
${shown.map((line, index) => {
  const { colour, stroke } = strokeOf(index);
  const dots = line.points.map(
    ([bytes, value]) =>
      markup`<circle cx="${x(bytes)}" cy="${y(value)}" r="3" fill="${colour}"><title>${line.label}: ${number(value)} ${unit} at ${formatBytes(bytes)}</title></circle>`,
  );
  return markup`<polyline ${stroke} points="${line.points.map(([bytes, value]) => `${x(bytes)},${y(value)} `)}"/>${dots}\n`;
})}`;
}

/** Panels side by side, over the legend of the first. */
export function plot(panels: readonly Panel[]): Markup {
  const width = panels.length * PANEL.width;
  const [{ lines }] = panels;
  const room =
    LEGEND.swatch + Math.ceil(Math.max(...lines.map(({ label }) => label.length + 2)) * LEGEND.character);
  const columns = Math.max(1, Math.floor((width - PANEL.left) / room));
  const legend = lines.map(({ label }, index) => {
    const [x, y] = [
      PANEL.left + (index % columns) * room,
      PANEL.height + (Math.floor(index / columns) + 0.5) * LEGEND.row,
    ];
    return markup`<path d="M${x} ${y}h30" ${strokeOf(index).stroke}/><text x="${x + LEGEND.swatch}" y="${y + 4}">${label}</text>\n`;
  });
  const height = PANEL.height + (Math.ceil(lines.length / columns) + 0.5) * LEGEND.row;
  return markup`<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img" aria-label="${panels.map(({ title }) => title).join(' and ')} by message size" font-family="system-ui, sans-serif" font-size="12" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
${panels.map((panel, index) => markup`<g transform="translate(${index * PANEL.width})">${drawPanel(panel)}</g>\n`)}${legend}</svg>
`;
}
