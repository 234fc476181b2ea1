# Twin delayed DDPG: online, for continuous actions. Needs the 'sb3' extra.
_target_: rl.learners.online.sb3.algorithms.Td3
