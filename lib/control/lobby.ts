import { readJoinFile, writeJoinFile } from '../bootstrap/join-file.js';
import { RingwireError } from '../errors.js';
import { wireSettings } from '../settings.js';
import type { Mesh } from './mesh.js';
import type { Admission, Applicant, Enrolment, Notice } from './protocol.js';

const REREAD_MS = 100;

export function jobHasEnded(): RingwireError {
  return new RingwireError('ERR_CLOSED', 'The job ended before it needed this process.');
}

/** Where processes that have joined the job wait for a place in a communicator: both sides of it. */
export class Lobby {
  private readonly applicants = new Map<number, Applicant>();

  /** `waiting[0]` shows the main thread how many wait. */
  constructor(
    private readonly mesh: Mesh,
    private readonly enrolment: Enrolment,
    private readonly waiting: Int32Array,
  ) {
    mesh.handlers.apply = (member, card, spare) => {
      if (!mesh.cards.has(member)) this.applicants.set(member, { member, card, spare });
      this.list();
    };
    mesh.noticeListeners.push(() => this.list());
    mesh.departureListeners.push(() => this.list());
  }

  /** Longest waiting first. */
  list(): Applicant[] {
    for (const member of this.applicants.keys())
      if (this.mesh.hasGone(member) || this.mesh.cards.has(member)) this.applicants.delete(member);
    Atomics.store(this.waiting, 0, this.applicants.size);
    return [...this.applicants.values()];
  }

  /** Tells later joiners whom to apply to. */
  async publish(members: readonly number[]): Promise<void> {
    const { secret, settings } = this.enrolment;
    if (settings.joinFile === undefined || members.length === 0) return;
    await writeJoinFile(settings.joinFile, {
      secret: Buffer.from(secret).toString('hex'),
      remote: this.mesh.spansMachines(),
      settings: wireSettings(settings),
      cards: members.map((member) => [member, this.mesh.cards.get(member)!]),
    });
  }

  /** On a joiner: applies to every rank, until a decision names this process. */
  async awaitAdmission(): Promise<Admission> {
    const { mesh } = this;
    const { member, settings } = this.enrolment;
    let admission: (Notice & { is: 'decided' }) | undefined;
    let wake = (): void => undefined;
    mesh.noticeListeners.push((notice) => {
      if (notice.is === 'decided' && notice.decision.members.includes(member)) admission ??= notice;
      wake();
    });
    const applied = new Set([member]);
    while (!admission?.decision.members.every((other) => mesh.cards.has(other))) {
      const invitation = await readJoinFile(settings.joinFile!);
      for (const [other, card] of invitation?.cards ?? []) mesh.cards.set(other, card);
      const others = [...mesh.cards.keys()].filter((other) => other !== member);
      if (others.every((other) => mesh.hasGone(other))) throw jobHasEnded();
      for (const other of others.filter((other) => !applied.has(other))) {
        applied.add(other);
        mesh
          .ask(other, 'apply', mesh.cards.get(member)!, settings.role === 'spare')
          .catch(() => applied.delete(other));
      }
      await new Promise<void>((resolve) => setTimeout((wake = resolve), admission ? 1 : REREAD_MS));
    }
    const { group, decision } = admission;
    mesh.bystander = false;
    await this.publish(decision.members);
    return { group, decision, cards: decision.members.map((other) => mesh.cards.get(other)!) };
  }
}
