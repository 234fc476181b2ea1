"""Learners that run fitted Q-iteration on a fixed batch of transitions."""
