# Double DQN: online, for discrete actions. It can transfer between variants of a task.
_target_: rl.lab.agents.dqn.Dqn
