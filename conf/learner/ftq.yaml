_target_: rl.learners.ftq.Ftq
