"""Named random streams. Work seeded by name repeats whatever ran before it, or beside it."""

import hashlib

import numpy as np


def derive(seed: int, *names: str | int) -> int:
    """A seed of its own for each path of names under `seed`."""
    path = "/".join(str(part) for part in (seed, *names))
    return int.from_bytes(hashlib.sha256(path.encode()).digest()[:8], "little")


def stream(seed: int, *names: str | int) -> np.random.Generator:
    return np.random.default_rng(derive(seed, *names))
