# Fitted-Q with a head for each multiplier.
_target_: rl.learners.mftq.Mftq
