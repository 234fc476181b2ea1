# Learns a small correction to the continuous actions of your rule, which rule.function names.
_target_: rl.learners.residual.learner.Residual
