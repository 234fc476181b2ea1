# Recurrent Q-learning: online, for discrete actions, with a memory.
_target_: rl.learners.online.drqn.Drqn
