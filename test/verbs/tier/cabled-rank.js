// Runs the script in the first argument as a rank, on that rank's devices.
import { devicesOf } from './network.js';

process.env.RINGWIRE_DEVICES = devicesOf(Number(process.env.PMI_RANK));
await import(process.argv.splice(2, 1)[0]);
