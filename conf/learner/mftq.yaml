_target_: rl.learners.mftq.Mftq
