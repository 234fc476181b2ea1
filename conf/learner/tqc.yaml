# Truncated quantile critics: online, for continuous actions. Needs the 'sb3' extra.
_target_: rl.lab.agents.sb3.algorithms.Tqc
