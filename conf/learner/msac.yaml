# @package _global_
# Soft actor-critic for continuous actions, with one network for every budget.
learner:
  _target_: rl.learners.continuous.msac.Msac
evaluate: { episodes: 100 } # such episodes tend to be long
