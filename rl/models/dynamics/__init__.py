"""A learned model of a simulator: what follows each step, with the noise that the data shows."""
