export { type Checkpoint, CheckpointError, loadCheckpoint, saveCheckpoint } from './checkpoint.js';
export { runElastic } from './elastic.js';
export type { Change, ElasticOptions, ElasticResult, Loop, Strategy } from './options.js';
