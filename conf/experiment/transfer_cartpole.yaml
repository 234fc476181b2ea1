# @package _global_
# Five known poles, and two new ones: does recognising the nearest give a head start?
defaults:
  - override /env: cartpole
  - override /learner: dqn
variants:
  grid: { length: [0.3, 0.6, 0.9, 1.2, 1.5] }
  targets: [{ length: 0.4 }, { length: 1.35 }]
learner: { steps: 20000 }
transfer: { source_steps: 30000 }
render: { episodes: 0 }
sweep:
  transfer.method: autoencoder,bellman,random,none
  seed: 0,1,2,3,4
