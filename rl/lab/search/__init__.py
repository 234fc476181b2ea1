"""Choosing the trials of a search for good settings. It runs none of them."""
