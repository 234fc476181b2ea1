"""A plan for a whole table: an action for each row, within a total cost."""
