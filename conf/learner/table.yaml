# Exact planning in a model of counts, for observations that take few distinct values.
_target_: rl.learners.table.Table
