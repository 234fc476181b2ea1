# One on-policy network for every multiplier, for long episodes and any kind of action.
_target_: rl.learners.mppo.learner.Mppo
