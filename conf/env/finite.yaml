# @package _global_
# Random finite tasks with a known optimum.
env:
  _target_: rl.envs.tasks.finite.RandomFinite # env.instance picks the task
evaluate:
  episodes: 2000
