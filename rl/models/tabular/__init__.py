"""Linear models and boosted trees over a table's rows, stored as plain arrays."""
