"""Where a ledger is kept: its tables, and the two databases that can hold them."""
