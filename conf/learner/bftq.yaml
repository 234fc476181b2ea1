_target_: rl.learners.bftq.Bftq
