export type Terminal = 'stdout' | 'stderr' | 'none';

const ERASE_LINE = '\x1b[2K';
/** Launchers pass on whole lines only. So progress ends in a newline, which this takes back. */
const LINE_UP = '\x1b[1A';
const BAR_WIDTH = 20;
const LABEL_WIDTH = 48;

export function findTerminal(): Terminal {
  if (process.env.TERM === 'dumb') return 'none';
  return process.stdout.isTTY ? 'stdout' : process.stderr.isTTY ? 'stderr' : 'none';
}

/** Rank 0's output, with a line of progress under it where there is a terminal. On other ranks it is silent. */
export class Screen {
  private showing = false;

  constructor(
    private readonly speaks: boolean,
    private readonly terminal: Terminal,
  ) {}

  print(text: string): void {
    if (this.terminal === 'stdout') this.clear();
    if (this.speaks) process.stdout.write(`${text}\n`);
  }

  progress(fraction: number, label: string): void {
    const bar = '#'.repeat(Math.floor(fraction * BAR_WIDTH)).padEnd(BAR_WIDTH, '.');
    this.draw(`[${bar}] ${Math.floor(fraction * 100)}% ${label.slice(0, LABEL_WIDTH)}`);
    this.showing = true;
  }

  clear(): void {
    if (this.showing) this.draw('');
    this.showing = false;
  }

  private draw(text: string): void {
    if (this.speaks && this.terminal !== 'none')
      process[this.terminal].write(`${ERASE_LINE}${text}${LINE_UP}\n`);
  }
}
