# @package _global_
# Half of the known carts have their actions reversed, so a source drawn at random may mislead.
defaults:
  - override /env: cartpole
  - override /learner: dqn
variants:
  grid: { length: [0.3, 1.2], force: [10, -10] }
  targets: [{ length: 0.7 }]
learner: { steps: 8000, evaluations: 8, evaluation_episodes: 5 }
transfer: { source_steps: 15000 }
autoencoder: { updates: 1000 }
calibrate: { episodes: 50 }
evaluate: { episodes: 50 }
render: { episodes: 0 }
sweep:
  transfer.method: autoencoder,random,none
  seed: range(10)
