# Any Gymnasium environment. Needs env.id: a registered id, module:Class or path/to/file.py:Class.
_target_: rl.envs.gym.Gym
