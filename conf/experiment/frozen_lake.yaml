# @package _global_
# A table learns a slippery lake.
defaults:
  - override /env: frozen_lake
  - override /learner: q_table
# Success is a matter of luck here, so it takes many episodes to tell the best checkpoint.
learner: { steps: 300000, evaluations: 10, evaluation_episodes: 500 }
evaluate: { episodes: 5000 }
sweep:
  seed: 0,1,2
