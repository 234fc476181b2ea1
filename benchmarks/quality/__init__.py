"""The quality gate: it fits tasks that span the product, and fails if they have got worse."""
