"""Learning from one decision per row."""
