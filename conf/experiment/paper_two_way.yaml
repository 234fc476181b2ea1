# @package _global_
# Carrara et al. (2019): overtaking on a two-way road, with a budget for danger.
defaults:
  - override /env: two_way
env:
  simulation_frequency: 5 # over twice as fast as highway-env's 15
collect:
  novelty: 0 # the paper explores with its network alone
sweep:
  learner: bftq,mftq,ftq
