// Small Fabric Manager files, and the sysfs of hosts on such a fabric.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';

/** `{ A: 1, B: [{ C: 2 }, 3] }` becomes `<A>1</A><B><C>2</C></B><B>3</B>`, one tag to a line. */
export function tags(fields) {
  const element = (tag, value) =>
    `<${tag}>${typeof value === 'object' ? `\n${tags(value)}` : value}</${tag}>\n`;
  return Object.entries(fields)
    .flatMap(([tag, values]) => [values ?? []].flat().map((value) => element(tag, value)))
    .join('');
}

export function section({ groups, qos, fabrics, ...Shared }) {
  return {
    DeviceGroups: { DeviceGroup: groups },
    QOSGroups: { QOSGroup: qos },
    VirtualFabrics: { VirtualFabric: fabrics },
    Shared,
  };
}

/** It always has the device group All. */
export function configOf({ groups = [], instances = [{ Start: 1 }], ...common }) {
  const Common = section({ ...common, groups: [{ Name: 'All', Select: 'All' }, ...groups] });
  return `<?xml version="1.0" encoding="utf-8"?>\n${tags({ Config: { Common, Fm: instances.map(section) } })}`;
}

export const COMPUTE = { Name: 'Compute', Enable: 1, PKey: '0x0012', Member: 'All' };

/** Each of `devices` gives its node description, table of keys and subnet. */
export function writeSysfs(root, devices) {
  for (const [index, { description, pkeys = ['0x8012'], subnet = '0000' }] of devices.entries()) {
    const files = {
      node_desc: description,
      node_guid: `0011:7501:0000:010${index}`,
      sys_image_guid: '0011:7501:0000:0200',
      'ports/1/state': '4: ACTIVE',
      'ports/1/link_layer': 'InfiniBand',
      'ports/1/gids/0': `fe80:0000:0000:${subnet}:0011:7501:0000:030${index}`,
      ...Object.fromEntries(pkeys.map((key, entry) => [`ports/1/pkeys/${entry}`, key])),
    };
    for (const [name, text] of Object.entries(files)) {
      const path = `${root}/class/infiniband/hfi1_${index}/${name}`;
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, `${text}\n`);
    }
  }
}
