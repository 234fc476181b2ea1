# Linear models and boosted trees, for one decision per row.
_target_: rl.learners.uplift.learner.Uplift
