"""Pictures and recordings of what a policy does."""
