# Only what differs from the defaults is written in these files. docs/settings.md has every key.
defaults:
  - learner@collect.learner: bftq
  - _self_
  - env: corridors
  - learner: bftq
  - experiment: default

name: null # results/<name>/; by default, the experiment's name
seed: 0

collect:
  learner: # the explorer is refitted after every round, so it is a light one
    updates: 1800
    heads: 11
    weight_decay: 0.1

hydra: # stages run by hand leave no outputs/ folder
  output_subdir: null
  run: { dir: . }
  sweep: { dir: results/cache/multirun, subdir: . }
  job: { chdir: false }
  job_logging: { root: { handlers: [] }, handlers: { file: { delay: true } } }
