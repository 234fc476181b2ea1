# @package _global_
# Carrara et al. (2019): one budgeted network against one network per multiplier.
defaults:
  - override /env: slot_filling
collect:
  novelty: 0 # the paper explores with its network alone
sweep:
  learner: bftq,ftq
  seed: 0,1,2
