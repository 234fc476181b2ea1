# Advantage actor-critic: online, for any actions. Needs the 'sb3' extra.
_target_: rl.learners.online.sb3.algorithms.A2c
