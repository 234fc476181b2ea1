# @package _global_
# Needs the 'driving' extra. The simulator is slow, so every count is small.
env:
  _target_: rl.envs.two_way.TwoWay
gamma: 0.9
budgets: [0, 0.1, 0.2, 0.4, 0.6, 0.8]
collect: { episodes: 2000, gamma: 0.9 }
calibrate: { episodes: 3000 }
evaluate: { episodes: 300 }
