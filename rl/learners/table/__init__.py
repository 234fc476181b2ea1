"""Planning in a model of counts, for observations that take few distinct values."""
