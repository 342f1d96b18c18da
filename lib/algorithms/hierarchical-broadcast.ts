import { NOBODY, type Algorithm } from './plan.js';
import { planOf } from './steps.js';
import { startingAt } from './topology.js';
import { binomialTree, broadcastDown, chain, type Tree } from './trees.js';

/** One tree joins a leader from each host, and another hangs from each leader: data enters a host once. */
function broadcastInTwoLevels(tree: Tree): Algorithm {
  return (problem) => {
    const { rank, root, topology } = problem;
    const { hosts, hostOf } = topology;
    const leaders = hosts.map(([first], host) => (host === hostOf[root] ? root : first));
    const local = tree(startingAt(hosts[hostOf[rank]], leaders[hostOf[rank]]), rank);
    if (local.parent !== NOBODY) return planOf(broadcastDown(local, problem));
    const { parent, children } = tree(startingAt(leaders, root), rank);
    return planOf(broadcastDown({ parent, children: [...children, ...local.children] }, problem));
  };
}

/** Cost, for h hosts of l ranks: h + l - 2 steps for the first slice, n sent over the network per host. */
export const hierarchicalBroadcast = broadcastInTwoLevels(chain);

/** Cost: ceil(log h) + ceil(log l) steps. */
export const hierarchicalTreeBroadcast = broadcastInTwoLevels(binomialTree);
