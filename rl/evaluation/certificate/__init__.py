"""Calibration, and the confidence bounds behind a certificate."""
