"""Online agents that learn one multiplier at a time."""
