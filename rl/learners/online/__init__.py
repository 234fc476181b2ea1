"""Learners that interact with a simulator while they train."""
