"""Calling a user's rule: what it sees, what it may return, and what is stored of it."""
