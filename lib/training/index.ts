export { checkReplicas, checkReplicasSync, checkShapes, checkShapesSync } from './agreement.js';
export type { Weighting } from './arguments.js';
export {
  broadcastParameters,
  broadcastParametersSync,
  broadcastState,
  type RootOption,
} from './broadcast.js';
export { type Average, GradientReducer, type ReducerOptions } from './gradient-reducer.js';
export type { Gradients, Shape } from './layout.js';
export { averageMetrics, averageMetricsSync } from './metrics.js';
export { DistributedSampler, type Place, type SamplerOptions } from './sampler.js';
export {
  ShardedOptimizer,
  type ShardedStep,
  type ShardingOptions,
  type Update,
} from './sharded-optimizer.js';
