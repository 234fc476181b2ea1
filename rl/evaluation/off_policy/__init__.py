"""Estimating a policy's reward and cost from logs."""
