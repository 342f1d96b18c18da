export type { AlgorithmName } from './algorithms/select.js';
export { MAX_OBJECT_BYTES } from './api/objects.js';
export type * from './api/options.js';
export type { Communicator, Stats } from './communicator.js';
export type { OpName, TypedArray, TypedArrayConstructor } from './data-types.js';
export type { LinkStats } from './engine/group.js';
export { type ErrorCode, RingwireError } from './errors.js';
export { init, type InitOptions } from './init.js';
export type { Settings, TransportName } from './settings.js';
