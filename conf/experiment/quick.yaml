# @package _global_
# What `make run` runs: the default experiment, with less training. It suits a task as small as corridors.
name: default
collect:
  episodes: 3000
  rounds: 4
learner: { updates: 2400 }
autoencoder: { updates: 500 }
sweep:
  learner: bftq,mftq,ftq
