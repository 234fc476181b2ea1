"""Drift checks, and probes of what networks hold."""
