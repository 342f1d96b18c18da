import { runChaos } from './chaos.js';

describe('chaos (a share of npm run chaos)', () => {
  it('over shm', () =>
    runChaos({ seed: 1, ranks: 4, transport: 'shm', kinds: ['kill', 'cut', 'stop', 'kill twice', 'pause'] }));
  it('over tcp', () =>
    runChaos({ seed: 1, ranks: 3, transport: 'tcp', kinds: ['cut', 'kill twice', 'pause', 'kill'] }));
});
