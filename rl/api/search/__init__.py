"""`brl search`: running the trials that the lab proposes, a wave at a time."""
