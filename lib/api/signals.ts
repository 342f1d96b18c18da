/** One listener on each signal, however many calls share it: Node warns at the eleventh, and searches them all. */
export class SignalWatch {
  private readonly calls = new Map<AbortSignal, number>();

  constructor(private readonly onAbort: (reason: unknown) => void) {}

  add(signal: AbortSignal): void {
    this.calls.set(signal, (this.calls.get(signal) ?? 0) + 1);
    signal.addEventListener('abort', this.listener);
  }

  remove(signal: AbortSignal): void {
    const left = this.calls.get(signal)! - 1;
    if (left > 0) return void this.calls.set(signal, left);
    this.calls.delete(signal);
    signal.removeEventListener('abort', this.listener);
  }

  private readonly listener = ({ target }: Event): void => this.onAbort((target as AbortSignal).reason);
}
