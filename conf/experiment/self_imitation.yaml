# @package _global_
# Fetch a key, open a door and reach the goal. Only the last step pays.
defaults:
  - override /env: minigrid
  - override /learner: a3c
env: { id: MiniGrid-DoorKey-5x5-v0 }
learner: { steps: 150000, evaluations: 10 }
calibrate: { episodes: 100 }
sweep:
  learner.self_imitation: 0,1
  seed: 0,1,2
