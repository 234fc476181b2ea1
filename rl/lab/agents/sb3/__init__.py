"""Agents from Stable-Baselines3 and sb3-contrib, which this package drives and does not rewrite."""
