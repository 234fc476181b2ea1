# Budgeted fitted-Q: one network with a head for each budget.
_target_: rl.learners.fitted.bftq.Bftq
