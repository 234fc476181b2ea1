# @package _global_
# Carrara et al. (2019): does exploring with random budgets beat exploring for reward alone?
defaults:
  - override /env: corridors
  - override /learner: bftq
collect:
  novelty: 0 # the paper explores with its network alone
sweep:
  collect.exploration: risk_sensitive,risk_neutral
  seed: 0,1,2
