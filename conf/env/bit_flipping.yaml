# Flip bits to match a goal, for a reward of 1. Its actions are continuous, and it has no cost.
_target_: rl.envs.tasks.bit_flipping.BitFlipping
