"""What a policy earns and costs, with what bound and how firmly: one class for each source."""
