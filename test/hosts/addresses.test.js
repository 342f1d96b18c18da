import assert from 'node:assert/strict';

import { rankAddresses, routesTo } from '../../dist/lib/bootstrap/addresses.js';

/** From text such as "eth0=10.1.0.1/24 ib0=10.2.0.1/16". */
function interfaces(text) {
  return text.split(' ').map((entry) => {
    const [name, address, prefix] = entry.split(/[=/]/);
    return { name, address, prefix: Number(prefix) };
  });
}

describe('the choice of addresses', () => {
  const HOST = 'docker0=172.17.0.1/16 eth0=fd00::1/64 eth0=10.1.0.1/24 usb0=169.254.3.1/24 ib0=10.2.0.1/16';
  const OFFERS = [
    [
      'the fabric, then Ethernet, then what leads nowhere',
      undefined,
      '10.2.0.1 10.1.0.1 fd00::1 172.17.0.1 169.254.3.1',
    ],
    ['a named interface', ['eth0'], '10.1.0.1 fd00::1'],
    ['interfaces in the order named', ['dock*', 'ib0'], '172.17.0.1 10.2.0.1'],
    ['subnets of either family', ['fd00::/8', '10.2.0.0/16'], 'fd00::1 10.2.0.1'],
    ['nothing for the start of a name', ['eth'], ''],
  ];
  for (const [title, patterns, expected] of OFFERS) {
    it(`offers ${title}`, () => {
      const offered = rankAddresses(interfaces(HOST), patterns);
      assert.equal(offered.map(({ address }) => address).join(' '), expected);
    });
  }

  it('keeps the card small, but not at the cost of a whole kind of network', () => {
    const rails = Array.from({ length: 16 }, (_, n) => `ib${n}=10.2.${n}.1/24`);
    const offered = rankAddresses(interfaces(`${rails.join(' ')} eth0=10.1.0.1/24`));
    assert.equal(offered.map(({ name }) => name).join(' '), 'ib0 ib1 ib2 ib3 ib4 ib5 ib6 eth0');
  });

  for (const pattern of ['10.1.0.0/33', '10.1.0.0/', '10.1/16', 'eth0/24']) {
    it(`refuses the subnet ${pattern}`, () => {
      assert.throws(() => rankAddresses(interfaces(HOST), [pattern]), {
        code: 'ERR_CONFIG',
        message: /not a subnet/,
      });
    });
  }

  const card = (machineKey, text, hostKey = machineKey) => ({
    ...{ machineKey, hostKey, unixName: '@peer', loopbackPort: 1, port: 2 },
    addresses: rankAddresses(interfaces(text)),
  });
  const hostsOf = (routes) => routes.map(({ host }) => host).join(' ');
  const ROUTES = [
    ['the fabric first', HOST, 'eth0=10.1.0.2/24 ib0=10.2.0.2/16', '10.2.0.2 10.1.0.2'],
    [
      'a shared subnet before a fabric that this host is not on',
      'eth0=10.1.0.1/24',
      'ib0=10.2.0.2/16 eth0=10.1.0.2/24',
      '10.1.0.2 10.2.0.2',
    ],
    [
      'no address that this host has too',
      `${HOST} mine=192.168.9.1/24`,
      'docker0=172.17.0.1/16 mine=192.168.9.1/24 eth0=10.9.0.2/24',
      '10.9.0.2',
    ],
    [
      'a routed address before a bridge on the same subnet',
      HOST,
      'docker0=172.17.0.2/16 eth0=10.9.0.2/24',
      '10.9.0.2 172.17.0.2',
    ],
    [
      'IPv6 first from a host with nothing else',
      'eth0=fd00::1/64',
      'eth0=10.1.0.2/24 eth0=fd00::2/64',
      'fd00::2 10.1.0.2',
    ],
    ['a pod with an address of its own alone', 'eth0=10.244.1.5/32', 'eth0=10.244.2.7/32', '10.244.2.7'],
  ];
  for (const [title, own, peer, expected] of ROUTES) {
    it(`dials ${title}`, () =>
      assert.equal(hostsOf(routesTo(card('b', peer), card('a', own), true)), expected));
  }

  it('stays off the network within a machine', () => {
    const self = card('a', HOST);
    assert.equal(hostsOf(routesTo(self, self, false)), '@peer');
    assert.deepEqual(routesTo(self, self, true), [{ host: '127.0.0.1', port: 1 }]);
    assert.equal(hostsOf(routesTo(card('a', HOST, 'another user'), self, false)), '127.0.0.1');
  });
});
