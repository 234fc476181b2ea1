# For ppo and a2c.
learners: [ppo, a2c]
space:
  learner.learning_rate: tag(log, interval(1e-4, 1e-2))
  learner.learning_rate_schedule: choice(constant, linear)
  learner.discount: choice(0.9, 0.95, 0.98, 0.99, 0.995)
  learner.gae_lambda: choice(0.8, 0.9, 0.95, 1)
  learner.ent_coef: tag(log, interval(1e-5, 0.05))
  learner.hidden: choice([32,32], [64,64], [256,256])
  learner.n_steps: choice(8, 32, 128, 512)
  learner.batch_size: { values: "choice(32, 64, 256)", when: { learner: [ppo] } }
  learner.n_epochs: { values: "choice(3, 10, 20)", when: { learner: [ppo] } }
  learner.clip_range: { values: "interval(0.1, 0.4)", when: { learner: [ppo] } }
