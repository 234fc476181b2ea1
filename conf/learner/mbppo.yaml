# mppo, trained in a model that it learns from a few real episodes. For slow simulators.
_target_: rl.learners.mbppo.learner.Mbppo
