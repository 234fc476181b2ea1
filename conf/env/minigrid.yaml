# @package _global_
# MiniGrid's tasks, picked by env.id. They have no cost. Needs the 'minigrid' extra.
env:
  _target_: rl.envs.tasks.minigrid.MiniGrid
collect: { episodes: 500 }
evaluate: { episodes: 50 }
