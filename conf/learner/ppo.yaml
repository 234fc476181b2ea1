# Proximal policy optimisation: online, for any actions. Needs the 'sb3' extra.
_target_: rl.learners.sb3.algorithms.Ppo
