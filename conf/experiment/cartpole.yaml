# @package _global_
# Three online learners balance a pole.
defaults:
  - override /env: cartpole
sweep:
  learner: ppo,a2c,dqn
  seed: 0,1,2
