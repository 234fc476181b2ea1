# For ddpg, td3, sac and tqc.
learners: [ddpg, td3, sac, tqc]
space:
  learner.learning_rate: tag(log, interval(1e-4, 1e-2))
  learner.discount: choice(0.9, 0.95, 0.98, 0.99, 0.995)
  learner.hidden: choice([32,32], [64,64], [256,256])
  learner.batch_size: choice(64, 128, 256, 512)
  learner.tau: tag(log, interval(0.001, 0.05))
  learner.train_freq: choice(1, 8, 64, episode)
  learner.gradient_steps:
    values: choice(-1, 4)
    when: { learner.train_freq: [8] }
  learner.noise:
    values: choice(none, normal, linear, ornstein_uhlenbeck)
    when: { learner: [ddpg, td3] }
  learner.noise_size:
    values: interval(0.02, 0.6)
    when: { learner.noise: [normal, linear, ornstein_uhlenbeck] }
  learner.ent_coef:
    values: choice(auto, 0.001, 0.01, 0.1)
    when: { learner: [sac, tqc] }
  learner.top_quantiles_to_drop_per_net:
    values: range(0, 6)
    when: { learner: [tqc] }
