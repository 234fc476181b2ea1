# @package _global_
# The three fitted learners, on corridors unless env says otherwise.
sweep:
  learner: bftq,mftq,ftq
