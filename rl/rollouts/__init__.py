"""Playing episodes: the players, the one loop, and the runner that shares them out."""
