# @package _global_
# What `make run` runs: two learners, with the little training that corridors needs.
name: default
collect:
  episodes: 3000
  rounds: 4
learner: { updates: 3000 }
autoencoder: { updates: 500 }
sweep:
  learner: bftq,mftq
