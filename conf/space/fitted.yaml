# For bftq, mftq and ftq. Each trial takes as many updates, so about as long.
learners: [bftq, mftq, ftq]
space:
  learner.learning_rate: tag(log, interval(3e-4, 2e-2))
  learner.hidden: choice([32,32], [64,64], [64,64,64], [128,128])
  learner.activation: choice(silu, relu)
  learner.batch_size: choice(64, 128, 256, 512)
  learner.weight_decay: [null, 0.01, 0.1, 1] # null chooses it from the data
