# @package _global_
sweep:
  learner: bftq,mftq,ftq
