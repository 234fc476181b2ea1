"""Logs of past decisions: reading them as people save them, and writing them out."""
