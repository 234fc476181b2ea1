# @package _global_
# Catch a pig with a partner who may not be trying, or leave. A wasted round costs 1.
env:
  _target_: rl.envs.pig_chase.PigChase
budgets: [0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.15, 0.2]
evaluate: { episodes: 10000 }
