"""Calibration, confidence bounds and exact answers."""
