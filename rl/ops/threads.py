"""Sharing rows among plain threads. Unlike numba's own pool, they survive forks and servers."""

import multiprocessing
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Thread
from typing import TypeVar

import numpy as np

from rl.kinds import Array

T = TypeVar("T")

VALUES_PER_THREAD = 200_000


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
    """For a worker process, which would otherwise outlive a parent that is killed."""

    def follow() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    Thread(target=follow, daemon=True).start()
