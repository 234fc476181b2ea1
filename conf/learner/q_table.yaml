# Tabular Q-learning: online, for states that repeat.
_target_: rl.learners.q_table.QTable
