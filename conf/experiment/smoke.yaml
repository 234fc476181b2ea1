# @package _global_
# Every stage, as small as it goes. It shows that the pipeline runs, not how well it learns.
collect:
  episodes: 200
  rounds: 2
  learner: { updates: 150 }
learner: { updates: 450, steps: 1500 }
autoencoder: { updates: 100 }
calibrate: { episodes: 2000 }
evaluate: { episodes: 200 }
offline: { refits: 4, updates: 300 }
transfer: { source_episodes: 200 }
render: { episodes: 1 }
