# For dqn and drqn.
learners: [dqn, drqn]
space:
  learner.learning_rate: tag(log, interval(2e-4, 1e-2))
  learner.discount: choice(0.9, 0.95, 0.98, 0.99, 0.995)
  learner.return_steps: choice(1, 3, 5, 10)
  learner.target_every: choice(16, 64, 256)
  learner.exploration_share: interval(0.05, 0.6)
