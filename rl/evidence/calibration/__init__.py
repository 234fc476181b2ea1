"""Choosing which settings of a family to measure, and making their certificate."""
