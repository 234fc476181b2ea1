# @package _global_
# The four off-policy learners swing a pendulum up.
defaults:
  - override /env: pendulum
learner: { steps: 12000, evaluations: 12 }
sweep:
  learner: sac,td3,ddpg,tqc
  seed: 0,1,2
