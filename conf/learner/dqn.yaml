_target_: rl.learners.dqn.Dqn
