# Deep deterministic policy gradient: online, for continuous actions. Needs the 'sb3' extra.
_target_: rl.lab.agents.sb3.algorithms.Ddpg
