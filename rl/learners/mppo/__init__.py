"""`learner=mppo`: on-policy learning of one network for every multiplier."""
