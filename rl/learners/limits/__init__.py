"""A limit on each episode, as a wrapper around a source. No learner knows of it."""
