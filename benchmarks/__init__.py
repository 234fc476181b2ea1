"""Long measurements. Run each from the checkout, such as `python -m benchmarks.scores`."""
