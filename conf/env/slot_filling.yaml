# @package _global_
# A dialogue: voice is misheard, and the keypad loses callers.
env:
  _target_: rl.envs.tasks.slot_filling.SlotFilling
budgets: [0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5]
evaluate:
  episodes: 10000
