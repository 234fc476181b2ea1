"""Sharing rows among plain threads. Unlike numba's own pool, they survive forks and servers."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Thread
from time import sleep
from typing import TypeVar

import numpy as np

from rl.types import Array

T = TypeVar("T")

VALUES_PER_THREAD = 200_000  # below this, starting a thread takes longer than the work
# More threads in linear algebra would change the order of sums, and tie results to the core count.
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}


def allowed_cores() -> int:
    """The cores that this process may use, which a container or `taskset` can limit."""
    from loky import cpu_count

    return int(cpu_count())


def allowed_threads() -> int:
    """Every core, unless NUMBA_NUM_THREADS says otherwise, as a stage's job does."""
    import numba

    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def each(work: Callable[[T], None], pieces: Iterable[T]) -> None:
    listed = list(pieces)
    if (threads := min(allowed_threads(), len(listed))) < 2:
        for piece in listed:
            work(piece)
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, listed))


def by_rows(kernel: Callable[..., None], *arrays: Array) -> None:
    if (count := min(allowed_threads(), arrays[0].size // VALUES_PER_THREAD)) < 2:
        kernel(*arrays)
    else:
        pieces = zip(*(np.array_split(array, count) for array in arrays), strict=True)
        each(lambda piece: kernel(*piece), pieces)


def end_with_parent() -> None:
    """Make this worker process exit once its parent has, even if the parent was killed."""
    parent = os.getppid()

    def follow() -> None:
        while os.getppid() == parent:
            sleep(0.2)
        os._exit(1)

    Thread(target=follow, daemon=True).start()
