"""Choosing where chunks are played: in this process, in workers of ours, or in a given executor."""

import logging
import operator
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from loky import ProcessPoolExecutor, wrap_non_picklable_objects

from rl import supervision
from rl.data.words import listed
from rl.envs.base import Simulator
from rl.errors import InputError, Interrupted
from rl.ops.process_state import seeded_global_generators
from rl.ops.threads import ONE_THREAD
from rl.rollouts.chunks import Chunk, ChunkResult, play_chunk
from rl.rollouts.workers import (
    SimulatorRecipe,
    play_in_any_worker,
    play_in_prepared_worker,
    prepare_worker,
)

log = logging.getLogger(__name__)

T = TypeVar("T")
Workers = int | Executor  # how many processes to start, or an executor that its owner shuts down

SECONDS_BEFORE_WORKERS = 2.0  # they take about this long to start


class ThisProcess(Executor):
    """An executor that makes each call as it is submitted, and counts the time that they take."""

    seconds_spent = 0.0

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        began = monotonic()
        future: Future[T] = Future()
        future.set_result(fn(*args, **kwargs))
        self.seconds_spent += monotonic() - began
        return future


class Dispatcher:
    """Sends chunks to an executor. Without a `recipe` for workers, all stay in this process."""

    def __init__(
        self, simulator: Simulator, recipe: SimulatorRecipe | None = None, workers: Workers = 1
    ) -> None:
        self._simulator = simulator
        self._recipe = recipe
        self._workers = workers if recipe else 1
        self._here = ThisProcess()
        self._pool: ProcessPoolExecutor | None = None

    def play(self, chunks: Iterable[Chunk[T]]) -> Iterator[ChunkResult[T]]:
        """Each chunk's result, in order."""
        waiting = deque(chunks)
        with seeded_global_generators(0):  # it puts the caller's back
            while waiting and self._stays_here:
                yield self._here.submit(play_chunk, self._simulator, waiting.popleft()).result()
        if not waiting:
            return
        try:
            for result in self._play_in_workers(list(waiting)):
                waiting.popleft()
                yield result
        except BrokenExecutor as error:
            if not supervision.is_child:
                raise _worker_died(error) from None
            # The supervisor can name the seed and the step only of a crash in this process.
            self._workers = 1
            yield from self.play(waiting)

    def close(self, at_once: bool = False) -> None:
        """End any workers that it started. `at_once` does not wait for their chunks."""
        if self._pool:
            self._pool.shutdown(kill_workers=at_once)

    @property
    def _stays_here(self) -> bool:
        if isinstance(self._workers, Executor):
            return False
        return self._workers == 1 or self._here.seconds_spent < SECONDS_BEFORE_WORKERS

    def _play_in_workers(self, chunks: list[Chunk[T]]) -> Iterator[ChunkResult[T]]:
        assert self._recipe
        if isinstance(self._workers, Executor):
            tasks = [_self_contained(self._recipe, chunk) for chunk in chunks]
            return self._workers.map(operator.call, tasks)
        if self._pool is None:
            self._pool = _worker_processes(self._workers, self._recipe)
        return self._pool.map(play_in_prepared_worker, chunks)


def _self_contained(recipe: SimulatorRecipe, chunk: Chunk[T]) -> Callable[[], ChunkResult[T]]:
    """A task for any executor, even one whose plain pickle cannot send the user's code."""
    task = partial(play_in_any_worker, recipe, chunk)
    return wrap_non_picklable_objects(task, keep_wrapper=False)


def _worker_processes(count: int, recipe: SimulatorRecipe) -> ProcessPoolExecutor:
    # loky, unlike multiprocessing, can send a class from a notebook cell, and does not run the
    # user's script again in each worker.
    log.debug("starting %d workers", count)
    return ProcessPoolExecutor(
        count, initializer=prepare_worker, initargs=(recipe,), env=ONE_THREAD
    )


def _worker_died(error: BrokenExecutor) -> InputError:
    # loky gives the workers' exit codes only in its message.
    signals = re.findall(r"SIG[A-Z]+(?=\()", str(error))
    kind = Interrupted if "SIGKILL" in signals else InputError
    return kind(
        f"A simulator's worker process died ({listed(signals) or 'no signal'}). Run with "
        "workers=1 from the command line to see its seed and step."
    )
