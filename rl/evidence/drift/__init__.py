"""Tests of whether new data is like the training data."""
