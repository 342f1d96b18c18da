import assert from 'node:assert/strict';

import { EndpointStore } from '../../dist/lib/transports/verbs/endpoint-store.js';

/** Tenants are letters. `events` has +a when a is admitted, and -a when it is told to leave. */
function createStore(limit, policy) {
  const store = new EndpointStore(limit, policy);
  const [events, visited, tenants] = [[], new Set(), {}];
  const tenant = (name) =>
    (tenants[name] ??= { takeVisit: () => visited.delete(name), evict: () => events.push(`-${name}`) });
  return {
    admit: (names) => [...names].forEach((name) => store.admit(tenant(name), () => events.push(`+${name}`))),
    remove: (name) => store.remove(tenant(name)),
    visit: (names) => [...names].forEach((name) => visited.add(name)),
    expect: (expected) => assert.equal(events.splice(0).join(' '), expected),
  };
}

describe('the endpoint store', () => {
  it('admits nobody past its limit until a victim has left', () => {
    const store = createStore(2, 'fifo');
    store.visit('a');
    store.admit('abc');
    store.expect('+a +b -a');
    store.remove('a');
    store.expect('+c');
  });

  it('with SIEVE, spares the visited, and goes on from where its hand stopped', () => {
    const store = createStore(4, 'sieve');
    store.visit('ac');
    store.admit('abcde');
    store.remove('b');
    store.expect('+a +b +c +d -b +e');
    store.admit('f');
    store.remove('d');
    store.expect('-d +f');
    store.visit('ef');
    store.admit('g');
    store.expect('-a');
  });

  it('evicts even when all have been visited', () => {
    const store = createStore(2, 'sieve');
    store.visit('ab');
    store.admit('abc');
    store.expect('+a +b -a');
  });

  it('serves more waiters than it has places, in their order', () => {
    const store = createStore(1, 'sieve');
    store.admit('abcd');
    store.remove('c');
    store.remove('a');
    store.remove('b');
    store.expect('+a -a +b -b +d');
  });
});
