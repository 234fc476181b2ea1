# Fitted-Q with a head for each multiplier.
_target_: rl.learners.fitted.mftq.Mftq
