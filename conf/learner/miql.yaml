# Implicit Q-learning from logs of continuous actions, with one network for every budget.
_target_: rl.learners.continuous.miql.Miql
