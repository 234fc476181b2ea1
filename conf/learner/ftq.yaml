# Fitted-Q with a network for each multiplier: the baseline.
_target_: rl.learners.fitted.ftq.Ftq
