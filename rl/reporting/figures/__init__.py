"""The style of every figure, and the plots of stored results."""
