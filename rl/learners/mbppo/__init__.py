"""`learner=mbppo`: `mppo`, trained in a model that it learns from a few real episodes."""
