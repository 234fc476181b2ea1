"""Evidence from logs of several steps."""
