# @package _global_
# A cue must be remembered for 10 steps. dqn has no memory, so it can only guess.
defaults:
  - override /env: cue
learner: { steps: 60000, memory: 32, evaluation_episodes: 100 }
evaluate: { label: cue }
sweep:
  learner: drqn,a3c,dqn
  seed: 0,1,2
