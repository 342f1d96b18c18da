import { type Fault, isShortage, messageOf, RingwireError } from '../errors.js';
import { Channel, termsWith, transportNameWith } from '../group-spec.js';
import { log } from '../log.js';
import type { Connection } from '../net/connection.js';
import { variableOf, wireSettings } from '../settings.js';
import { TRANSPORT_TABLE } from '../transports/index.js';
import type { Diagnosis } from './diagnosis.js';
import type { Groups, GroupState } from './groups.js';
import type { Line } from './line.js';
import type { Mesh } from './mesh.js';
import type { ControlToEngine, EngineToControl, Hello } from './protocol.js';

function disagreement(group: GroupState, peer: number, theirs: Record<string, string>): Fault | undefined {
  const { rank, settings } = group.spec;
  const ours = wireSettings(settings);
  const name = Object.keys({ ...ours, ...theirs }).find((key) => ours[key] !== theirs[key]);
  if (name === undefined) return undefined;
  const message =
    `Ranks disagree on the setting ${name}: it is ${theirs[name]} for ${group.nameOf(peer)}, ` +
    `but ${ours[name]} for ${group.nameOf(rank)}. Give every rank the same option or ${variableOf(name)}.`;
  return { code: 'ERR_CONFIG', message, ranks: [peer, rank].sort((a, b) => a - b) };
}

/** Opens a link when either end first needs it, and hands it to the engine. Neither main thread takes part. */
export class LinkBroker {
  constructor(
    private readonly mesh: Mesh,
    private readonly groups: Groups,
    private readonly diagnosis: Diagnosis,
    private readonly line: Line<ControlToEngine, EngineToControl>,
  ) {
    mesh.handlers.dialLink = async (from, id, channel) => {
      const [group, peer] = await this.find(id, from);
      await this.dial(group, peer, channel).catch(async (error: unknown) => {
        if (!isShortage(error)) throw error;
        await this.diagnosis.blame(group, peer, error);
        // Without the errno, which the asker would take for a shortage of its own.
        throw new Error(messageOf(error));
      });
    };
  }

  async request(group: GroupState, peer: number, channel: Channel): Promise<void> {
    const member = group.spec.members[peer];
    const key = `${peer} ${channel}`;
    try {
      if (this.mesh.member < member) return await this.dial(group, peer, channel);
      if (group.links.has(key)) return await group.links.get(key);
      await this.mesh.ask(member, 'dialLink', group.spec.id, channel).catch((error: unknown) => {
        // The peer may have opened the link by itself, used it and left.
        if (!group.links.has(key)) throw error;
      });
      await group.links.get(key);
    } catch (error) {
      await this.diagnosis.blame(group, peer, error);
    }
  }

  async accept(connection: Connection, member: number, link: NonNullable<Hello['link']>): Promise<void> {
    const [group, peer] = await this.find(link.group, member);
    const fault = disagreement(group, peer, link.settings);
    if (fault) {
      this.groups.fail(group, fault);
      throw RingwireError.from(fault);
    }
    const opening = connection
      .send(true)
      .then(() => this.negotiate(group, peer, link.channel, connection, false));
    group.links.set(`${peer} ${link.channel}`, opening);
    await opening.catch((error: unknown) => {
      // Blamed before the connection closes, so that the dialer learns of a failure at this end.
      void this.diagnosis.blame(group, peer, error);
      throw error;
    });
  }

  private async find(id: string, member: number): Promise<[GroupState, peer: number]> {
    const group = await this.groups.whenOpen(id);
    const peer = group?.rankOf(member);
    if (!group?.usable || peer === undefined) throw new Error('the communicator has ended there');
    return [group, peer];
  }

  private dial(group: GroupState, peer: number, channel: Channel): Promise<void> {
    const { id, members, settings } = group.spec;
    const open = async (): Promise<void> => {
      // The peer's goodbye comes on the control connection.
      await this.mesh.connect(members[peer]);
      const connection = await this.mesh.dial(members[peer], transportNameWith(group.spec, peer) === 'tcp');
      try {
        const link = { group: id, channel, settings: wireSettings(settings) };
        await connection.send({ member: this.mesh.member, link } satisfies Hello);
        await connection.receive();
        await this.negotiate(group, peer, channel, connection, true);
      } finally {
        connection.close();
      }
    };
    const key = `${peer} ${channel}`;
    if (!group.links.has(key)) group.links.set(key, open());
    return group.links.get(key)!;
  }

  private async negotiate(
    group: GroupState,
    peer: number,
    channel: Channel,
    connection: Connection,
    dialer: boolean,
  ): Promise<void> {
    const { spec } = group;
    const transport = transportNameWith(group.spec, peer);
    const prearranged = channel === Channel.Collectives ? group.prearranged.get(peer) : undefined;
    if (prearranged) group.prearranged.delete(peer);
    connection.tolerateBackPressure();
    const held = await TRANSPORT_TABLE[transport].negotiate(
      connection,
      dialer,
      termsWith(spec, peer),
      prearranged,
    );
    if (!group.usable) {
      TRANSPORT_TABLE[transport].discard(held);
      return connection.close();
    }
    const socket = connection.detach();
    group.sockets.add(socket);
    this.line.notify({ is: 'linked', group: spec.id, peer, channel, transport, socket, held });
    if (spec.settings.debug)
      log(`rank ${spec.rank} of ${spec.id}: opened a ${transport} link to ${group.nameOf(peer)}`);
  }
}
