"""Whether a policy is better than, no different from or worse than what the user has."""
