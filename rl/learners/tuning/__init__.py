"""Searching named parameters for a whole frontier."""
