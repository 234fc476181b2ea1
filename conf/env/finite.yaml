# @package _global_
env:
  _target_: rl.envs.finite.RandomFinite # env.instance picks the task
evaluate:
  episodes: 2000
