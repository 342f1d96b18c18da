// Hosts of a test's own: network namespaces, joined by switches in one more namespace. Needs the namespaces tier.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

import { pathOf, startCommand } from './job.js';

/** By interface name: the addresses of host number `n`, which counts from 1. */
const ONE_NETWORK = { eth0: (n) => [`10.1.0.${n}/24`] };

/** What Docker gives every host: a bridge with one and the same address. It leads nowhere. */
const DECOY = `
  ip link add docker0 type bridge
  ip link add container type veth peer name inside
  ip link set container master docker0 up
  ip link set inside up
  ip address add 172.17.0.1/16 dev docker0
  ip link set docker0 up`;

/** The namespaces last as long as a process that reads a pipe from this one, so a killed test leaves none. */
class Namespace {
  async open() {
    this.holder = spawn('unshare', ['--net', '--uts', '--mount', 'sh', '-c', 'echo; exec cat'], {
      stdio: ['pipe', 'pipe', 'inherit'],
    });
    await once(createInterface(this.holder.stdout), 'line');
    this.pid = this.holder.pid;
    /** Put in front of a command to run it there. */
    this.enter = ['nsenter', `--target=${this.pid}`, '--net', '--uts', '--mount', `--wd=${process.cwd()}`];
    return this;
  }

  /** Runs a shell script there, and returns its output. */
  sh(script) {
    return execFileSync(this.enter[0], [...this.enter.slice(1), 'sh', '-ec', script], { encoding: 'utf8' });
  }

  /** Like `startCommand`, there. */
  start(command, options) {
    return startCommand([...this.enter, ...command], options);
  }

  /** The bytes that an interface has carried so far. */
  traffic(name = 'eth0') {
    const table = readFileSync(`/proc/${this.pid}/net/dev`, 'utf8');
    const counters = new RegExp(`^ *${name}: *(.*)`, 'm').exec(table)[1].split(/ +/).map(Number);
    return { received: counters[0], sent: counters[8] };
  }

  async close() {
    this.holder.stdin.end();
    await once(this.holder, 'exit');
  }
}

/**
 * Makes `count` hosts, named host0, host1 and so on. Each has the decoy bridge, a name that maps to 127.0.1.1, and
 * an interface on each of `networks`. Returns:
 *
 * - `hosts`, each with `name`, `enter`, `sh(script)`, `start(command, options)` and `traffic(interface)`;
 * - `switches`, the namespace in which host `i`'s end of eth0 is the interface `eth0-i`;
 * - `place(hostOfRank)`, variables with which `ringwire run` starts each rank on the host of that number;
 * - `close()`.
 */
export async function createHosts(count, { networks = ONE_NETWORK } = {}) {
  const folder = mkdtempSync(`${tmpdir()}/ringwire-hosts-`);
  const all = await Promise.all(Array.from({ length: count + 1 }, () => new Namespace().open()));
  const [switches, ...hosts] = all;
  const names = Object.keys(networks);
  switches.sh(names.map((name) => `ip link add ${name} up type bridge`).join('\n'));
  for (const [index, host] of hosts.entries()) {
    host.name = `host${index}`;
    writeFileSync(`${folder}/${host.name}`, `127.0.0.1 localhost\n127.0.1.1 ${host.name}\n`);
    const cable = (name) => `
      ip link add ${name} type veth peer name ${name}-${index} netns ${switches.pid}
      ${networks[name](index + 1)
        .map((address) => `ip address add ${address} dev ${name} ${address.includes(':') ? 'nodad' : ''}`)
        .join('\n')}
      ip link set ${name} up
      nsenter --target=${switches.pid} --net ip link set ${name}-${index} master ${name} up`;
    host.sh(`
      hostname ${host.name}
      mount --bind ${folder}/${host.name} /etc/hosts
      ip link set lo up
      ${DECOY}
      ${names.map(cable).join('\n')}`);
  }
  // The kernel takes up to a second to notice a new cable.
  const isUp = (namespace) => !/DOWN |NO-CARRIER/.test(namespace.sh('ip -brief link show up'));
  while (!all.every(isUp)) await sleep(20);
  return {
    hosts,
    switches,
    place: (hostOfRank) => ({
      NODE_OPTIONS: `--require "${pathOf(new URL('enter-host.cjs', import.meta.url))}"`,
      TEST_HOSTS: JSON.stringify(hostOfRank.map((index) => hosts[index].enter)),
    }),
    async close() {
      await Promise.all(all.map((namespace) => namespace.close()));
      rmSync(folder, { recursive: true });
    },
  };
}
