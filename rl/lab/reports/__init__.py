"""What the lab adds to a report: the ranking of trials, transfer, probes and TensorBoard."""
