# @package _global_
# Catch a pig with a partner who may not be trying, or leave. A wasted round costs 1.
env:
  _target_: rl.envs.tasks.pig_chase.PigChase
budgets: [0.018, 0.02, 0.022, 0.025, 0.03]
evaluate: { episodes: 10000 }
