"""Searching for good settings, a wave of trials at a time."""
