"""Evidence from fresh episodes of a simulator."""
