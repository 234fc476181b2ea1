"""From overrides to trials to hashed jobs. Imports no torch."""
