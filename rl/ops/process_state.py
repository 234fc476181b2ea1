"""What a whole process shares, set for a piece of work and then put back as it was."""

import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from threadpoolctl import threadpool_limits

# For each `one_thread` block that is open, torch's number of threads before it, once known.
_torch_threads: list[int | None] = []


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep linear algebra to one thread, since more would change the order of its sums."""
    # threadpoolctl can limit only a library that is loaded.
    import scipy.linalg  # noqa: F401

    _torch_threads.append(None)
    try:
        keep_torch_to_one_thread()
        with threadpool_limits(1):
            yield
    finally:
        if threads := _torch_threads.pop():
            sys.modules["torch"].set_num_threads(threads)


def keep_torch_to_one_thread() -> None:
    """Limit torch, if it is loaded. Code that may be the first to import it calls this again."""
    torch = sys.modules.get("torch")
    if torch is None:
        return
    threads = torch.get_num_threads()
    _torch_threads[:] = [before or threads for before in _torch_threads]
    torch.set_num_threads(1)


@contextmanager
def seeded_global_generators(seed: int) -> Iterator[None]:
    """Seed the generators of `random`, NumPy and torch, from which a user's code may draw."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    torch = sys.modules.get("torch")
    torch_state = torch.get_rng_state() if torch else None
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch:
        torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        if torch:
            torch.set_rng_state(torch_state)
        elif "torch" in sys.modules:  # it was imported meanwhile, and may have been seeded
            sys.modules["torch"].default_generator.seed()


@contextmanager
def variables_kept(*names: str) -> Iterator[None]:
    """Put these environment variables back as they were."""
    before = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
