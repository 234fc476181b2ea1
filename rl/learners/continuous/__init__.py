"""Learners for continuous actions, whose one actor takes the multiplier as an input."""
