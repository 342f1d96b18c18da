// Tests that need more than Node are grouped by the tools that they need. Plain tests use describe().
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';

const succeeds = (script) => spawnSync('sh', ['-c', script], { stdio: 'ignore' }).status === 0;

/** Each returns what is missing, or undefined. */
const program = (name) => () => (succeeds(`command -v ${name}`) ? undefined : name);
const addon = (target) => () =>
  existsSync(new URL(`../../build/Release/${target}.node`, import.meta.url)) ? undefined : `${target}.node`;
const namespaces = () =>
  succeeds('unshare --net --uts true') ? undefined : 'the right to make namespaces (root)';

const TIERS = {
  slurm: {
    needs: [...['slurmctld', 'slurmd', 'srun', 'munged', 'ip'].map(program), namespaces],
    packages: 'slurmctld slurmd slurm-client munge iproute2',
  },
  mpich: { needs: ['mpiexec.mpich', 'mpicc.mpich'].map(program), packages: 'mpich libmpich-dev' },
  pmix: {
    needs: [program('mpirun.openmpi'), addon('ringwire_pmix')],
    packages: 'openmpi-bin libpmix-dev pkg-config',
  },
  verbs: {
    needs: [
      ...['qemu-system-x86_64', 'busybox', 'cpio', 'depmod', 'rdma'].map(program),
      addon('ringwire_verbs'),
    ],
    packages: 'libibverbs-dev ibverbs-providers qemu-system-x86 busybox-static cpio kmod iproute2',
  },
  namespaces: { needs: [program('ip'), namespaces], packages: 'iproute2' },
};

/** Every tier's Debian packages. */
export const PACKAGES = [...new Set(Object.values(TIERS).flatMap(({ packages }) => packages.split(' ')))];

/** Like describe(), where the tier's tools are present. Elsewhere it is one skipped test, which fails in CI. */
export function describeTier(tier, title, body) {
  const { needs, packages } = TIERS[tier];
  const missing = needs.map((need) => need()).filter(Boolean);
  const remedy = `needs ${missing.join(', ')}: apt-get install ${packages} && npm run install`;
  describe(`${title} [${tier}]`, function () {
    if (missing.length === 0) return body.call(this);
    if (!process.env.CI) return void it.skip(remedy);
    it('has its tools', () => {
      throw new Error(`CI requires the ${tier} tier, which ${remedy}`);
    });
  });
}
