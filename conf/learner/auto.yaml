# The learner to use unless you have a reason for another: uplift for one-step logs, or else mftq.
_target_: rl.learners.auto.Auto
