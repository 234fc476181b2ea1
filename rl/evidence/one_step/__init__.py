"""Evidence from logs with one decision per row."""
