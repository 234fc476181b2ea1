# @package _global_
# Name a cue that was shown 10 steps before, for a reward of 1. It has no cost.
env:
  _target_: rl.envs.tasks.cue.Cue
budgets: [0]
