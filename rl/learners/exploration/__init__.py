"""Collecting transitions in a simulator, for the fitted learners."""
