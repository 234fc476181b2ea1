"""Counting states and outcomes, and planning exactly in the counts."""
