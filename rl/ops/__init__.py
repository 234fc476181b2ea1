"""Pure array maths."""
