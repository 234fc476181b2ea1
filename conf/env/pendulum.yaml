# @package _global_
# Swing a pendulum up, with continuous torque. It has a cost once env.free_torque is below 2.
env:
  _target_: rl.envs.tasks.classic.Pendulum
evaluate: { episodes: 100 }
