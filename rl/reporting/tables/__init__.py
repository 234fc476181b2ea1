"""The result tables, as numbers and as text."""
