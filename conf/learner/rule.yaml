# Only tunes and certifies your own rule, which rule.function names.
_target_: rl.learners.incumbent.IncumbentAlone
