# @package _global_
# Four known kinds of caller, and 500 dialogues with a new one.
defaults:
  - override /env: slot_filling
  - override /learner: mftq
variants:
  grid: { error_rate: [0.3, 0.7], hangup: [0.1, 0.3] }
  targets: [{ error_rate: 0.6, hangup: 0.25 }]
collect: { episodes: 500 }
sweep:
  transfer.method: autoencoder,bellman,random,none
  seed: 0,1,2,3,4
