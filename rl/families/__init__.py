"""The `Family` interface, and the kinds that the built-in learners return."""
