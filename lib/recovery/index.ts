export { type Checkpoint, CheckpointError, loadCheckpoint, saveCheckpoint } from './checkpoint.js';
export { runElastic } from './run-elastic.js';
export type { Change, ElasticOptions, ElasticResult, Loop, Strategy } from './options.js';
