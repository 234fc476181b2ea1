# @package _global_
# Ten bits, with hindsight replay and without.
defaults:
  - override /env: bit_flipping
  - override /learner: sac
learner: { steps: 15000, discount: 0.8, evaluations: 10, evaluation_episodes: 100 }
sweep:
  learner.hindsight: future,none
  seed: 0,1,2
