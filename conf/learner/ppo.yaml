# Proximal policy optimisation: online, for any actions. Needs the 'sb3' extra.
_target_: rl.lab.agents.sb3.algorithms.Ppo
