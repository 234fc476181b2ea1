# Double DQN: online, for discrete actions. It can transfer from a family.
_target_: rl.learners.dqn.Dqn
