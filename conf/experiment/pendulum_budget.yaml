# @package _global_
# A budget dial for continuous control: torque above 1 has a cost.
defaults:
  - override /env: pendulum
  - override /learner: sac
env: { free_torque: 1 }
learner:
  steps: 12000
  evaluations: 12
  multipliers: [0, 4, 16, 64] # sac trains an agent for each
  updates_per_step: 2 # for learner=msac, whose one agent has fewer steps than they do
calibrate: { episodes: 8000 } # an episode could cost 200, so an exact bound needs many
evaluate: { episodes: 500 }
sweep:
  seed: 0,1,2
