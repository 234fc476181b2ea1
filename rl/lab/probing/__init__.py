"""Recording hidden states, and reading labels from them."""
