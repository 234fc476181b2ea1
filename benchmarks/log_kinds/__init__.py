"""Logs of many kinds, and how true the figures are that the product prints from them."""
