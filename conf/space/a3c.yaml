# For a3c.
learners: [a3c]
space:
  learner.learning_rate: tag(log, interval(1e-4, 1e-2))
  learner.discount: choice(0.9, 0.95, 0.98, 0.99, 0.995)
  learner.gae_lambda: choice(0.8, 0.9, 0.95, 1)
  learner.ent_coef: tag(log, interval(1e-4, 0.2))
  learner.n_steps: choice(16, 64, 256)
