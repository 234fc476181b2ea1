"""Running the steps from Python, in this process and without the cache."""
