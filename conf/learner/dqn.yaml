# Double DQN: online, for discrete actions. It can transfer between variants of a task.
_target_: rl.learners.online.dqn.Dqn
