# Tabular Q-learning: online, for states that repeat.
_target_: rl.lab.agents.q_table.QTable
