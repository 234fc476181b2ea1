# @package _global_
# Cross a slippery 4 × 4 lake, for a reward of 1. It has no cost.
env:
  _target_: rl.envs.gym.Gym
  id: FrozenLake-v1
  cost: none
