# Recurrent Q-learning: online, for discrete actions, with a memory.
_target_: rl.lab.agents.drqn.Drqn
