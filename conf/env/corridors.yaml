# @package _global_
# A safe, poor corridor and a costly, rich one.
env:
  _target_: rl.envs.tasks.corridors.Corridors
budgets: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
evaluate:
  episodes: 10000
