# The learner to use unless you have a reason for another: it pools those that suit the data.
_target_: rl.learners.auto.Auto
