"""Simulators that other people wrote, as they ship. Each module has `SOURCE` and `SETTINGS`."""
