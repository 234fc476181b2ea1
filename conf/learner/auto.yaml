# The learner to use unless you have a reason for another. Today that is mftq.
_target_: rl.learners.fitted.mftq.Mftq
