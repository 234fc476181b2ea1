# @package _global_
# Rock a weak car up a hill. It has no cost, and its episodes are long.
env:
  _target_: rl.envs.tasks.classic.MountainCar
budgets: [0]
collect: { episodes: 500 }
evaluate: { episodes: 50 }
