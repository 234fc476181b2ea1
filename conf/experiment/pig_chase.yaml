# @package _global_
# With a memory and without. The budget bounds the share of wasted rounds.
defaults:
  - override /env: pig_chase
learner:
  steps: 1500000
  multipliers: [0, 100]
  hidden: [128, 128]
  activation: relu
  return_steps: 2
  batch_size: 512
  updates_per_step: 0.01
  evaluation_episodes: 2000
evaluate: { label: partner }
sweep:
  learner: drqn,dqn
  seed: 0,1,2
