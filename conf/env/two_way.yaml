# @package _global_
# Overtake on a two-way road. Needs the 'driving' extra.
# The simulator is slow, so every count is small.
env:
  _target_: rl.envs.tasks.two_way.TwoWay
gamma: 0.9
# The cars ahead drive slower than ours can, so it must overtake, and no policy is free.
budgets: [0.35, 0.45, 0.6, 0.8, 1.2]
collect: { episodes: 2000, gamma: 0.9 }
calibrate: { episodes: 3000 }
evaluate: { episodes: 250 }
