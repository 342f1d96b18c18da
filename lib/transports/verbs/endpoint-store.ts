/** A path that has, or is about to have, queue pairs. */
export interface Tenant {
  /** Whether it has carried anything since this was last asked. */
  takeVisit(): boolean;
  /** Asks it to finish what it is sending, and then to leave. */
  evict(): void;
}

/**
 * Bounds the paths that are open on one adapter. With SIEVE, a hand goes from the oldest to the newest, and
 * evicts the first that has not been visited since it last came by. With FIFO, the oldest goes.
 */
export class EndpointStore {
  /** The oldest first. Those that have been told to leave are in `leaving` instead. */
  private readonly staying: Tenant[] = [];
  private readonly leaving = new Set<Tenant>();
  private readonly waiting = new Map<Tenant, () => void>();
  private hand = 0;

  constructor(
    private readonly limit: number,
    private readonly policy: 'sieve' | 'fifo',
  ) {}

  /** Calls `admitted` once there is room, which may be at once. */
  admit(tenant: Tenant, admitted: () => void): void {
    this.waiting.set(tenant, admitted);
    this.rebalance();
  }

  /** Gives up the tenant's place, or its wait for one. */
  remove(tenant: Tenant): void {
    const index = this.staying.indexOf(tenant);
    if (index >= 0) this.staying.splice(index, 1);
    if (index >= 0 && index < this.hand) this.hand--;
    this.leaving.delete(tenant);
    this.waiting.delete(tenant);
    this.rebalance();
  }

  private rebalance(): void {
    for (const [tenant, admitted] of this.waiting) {
      if (this.staying.length + this.leaving.size >= this.limit) break;
      this.waiting.delete(tenant);
      this.staying.push(tenant);
      admitted();
    }
    while (this.leaving.size < this.waiting.size && this.staying.length > 0) {
      const [victim] = this.staying.splice(this.findVictim(), 1);
      if (this.hand === this.staying.length) this.hand = 0;
      this.leaving.add(victim);
      victim.evict();
    }
  }

  private findVictim(): number {
    if (this.policy === 'fifo') return 0;
    const count = this.staying.length;
    this.hand %= count;
    // Tenants are visited from another thread, so one lap must be the most.
    for (let passed = 0; passed < count && this.staying[this.hand].takeVisit(); passed++) {
      this.hand = (this.hand + 1) % count;
    }
    return this.hand;
  }
}
