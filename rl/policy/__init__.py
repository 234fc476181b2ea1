"""Families of policies, the dial, and the loop that plays them."""
