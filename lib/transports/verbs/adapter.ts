import { native, type Watcher } from '../../native/core.js';
import { ibverbs } from '../../native/verbs.js';
import type { Settings } from '../../settings.js';
import { EndpointStore } from './endpoint-store.js';
import type { PortId } from './ports.js';

const TICK_MS = 100;

export interface AdapterUser {
  /** Called on a timer, and after the adapter has reported anything. */
  look(): void;
  portChanged(port: number, up: boolean): void;
}

const adapters = new Map<string, Adapter>();

/** What the control thread's paths on one device share: its endpoint store, its events, and a clock. */
export class Adapter {
  readonly store: EndpointStore;
  private readonly users = new Set<AdapterUser>();
  private readonly device: number;
  private readonly watcher: Watcher;
  private readonly timer: NodeJS.Timeout;

  static join(user: AdapterUser, port: PortId, settings: Settings): Adapter {
    const adapter = adapters.get(port.device) ?? new Adapter(port, settings);
    adapters.set(port.device, adapter);
    adapter.users.add(user);
    return adapter;
  }

  private constructor(
    private readonly port: PortId,
    { maxEndpoints, queuePairs, endpointStore }: Settings,
  ) {
    this.device = ibverbs().openDevice(port.device);
    const { maxQueuePairs } = ibverbs().queryPort(this.device, port.port);
    this.store = new EndpointStore(
      Math.min(maxEndpoints, Math.floor(maxQueuePairs / queuePairs)),
      endpointStore,
    );
    this.watcher = new native.Watcher(ibverbs().eventDescriptor(this.device), () => this.readEvents());
    this.watcher.expect(true, false);
    this.timer = setInterval(() => this.lookAtAll(), TICK_MS).unref();
  }

  leave(user: AdapterUser): void {
    if (!this.users.delete(user) || this.users.size > 0) return;
    adapters.delete(this.port.device);
    clearInterval(this.timer);
    this.watcher.close();
    ibverbs().release(this.device);
  }

  private readEvents(): void {
    this.watcher.expect(true, false);
    for (const { port, up } of ibverbs().takeEvents(this.device)) {
      for (const user of this.users) user.portChanged(port, up);
    }
    this.lookAtAll();
  }

  private lookAtAll(): void {
    for (const user of this.users) user.look();
  }
}
