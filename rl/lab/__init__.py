"""The research lab: search, transfer, probes, and agents that learn one multiplier at a time."""
