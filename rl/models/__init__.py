"""Networks: NumPy runs them, torch trains them."""
