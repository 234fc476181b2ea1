# @package _global_
# Three online learners find the goal in an empty room.
defaults:
  - override /env: minigrid
learner: { steps: 20000, evaluations: 10, evaluation_episodes: 2 }
sweep:
  learner: ppo,q_table,dqn
  seed: 0,1,2
