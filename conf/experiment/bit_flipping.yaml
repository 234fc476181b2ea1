# @package _global_
# Ten bits, with hindsight replay and without.
defaults:
  - override /env: bit_flipping
  - override /learner: sac
learner:
  discount: 0.6 # a short one makes each wrong flip count
  ent_coef: 0.015 # a learned one drowns a reward this rare
  normalize_rewards: false
  hidden: [128, 128]
  learning_rate: 0.002
  learning_rate_schedule: linear
  train_freq: 2
  gradient_steps: 1
  evaluation_episodes: 300
sweep:
  learner.hindsight: future,none
  seed: 0,1,2
