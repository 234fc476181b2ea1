# Tabular Q-learning: online, for states that repeat.
_target_: rl.learners.online.q_table.QTable
