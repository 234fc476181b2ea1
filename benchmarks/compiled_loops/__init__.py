"""What each compiled loop saves in a whole fit."""
