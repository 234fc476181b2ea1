# @package _global_
# Balance a pole on a cart. It has no cost, and its episodes are long.
env:
  _target_: rl.envs.tasks.classic.CartPole
budgets: [0]
collect: { episodes: 500 }
evaluate: { episodes: 50 }
