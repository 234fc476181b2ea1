# @package _global_
# Land a spacecraft; needs Box2D. It has no cost, and its episodes are long.
env:
  _target_: rl.envs.tasks.classic.LunarLander
budgets: [0]
collect: { episodes: 500 }
evaluate: { episodes: 50 }
