"""Choosing where chunks are played: in this process, in workers of ours, or in given ones.

The clock may decide that, since a chunk plays alike anywhere.
"""

import logging
import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

from rl import supervision
from rl.data.context import Workers
from rl.data.findings import Findings
from rl.envs.base import Environment, Simulator
from rl.envs.wrappers import WrappedEnvironment
from rl.ops.process_state import seeded_global_generators
from rl.rollouts.chunks import Chunk, ChunkResult, play_chunk
from rl.rollouts.cluster import DaskPool, is_client
from rl.rollouts.parcels import CannotBeSent
from rl.rollouts.pools import ProcessPool, WorkerPool
from rl.rollouts.workers import Order, Recipe, Wrap

log = logging.getLogger(__name__)

T = TypeVar("T")

SECONDS_BEFORE_WORKERS = 2.0  # they take about this long to start
SHARE_WORTH_SENDING = 0.01  # of that time; a briefer round is done sooner here
MOST_TRIES = 3  # of a chunk whose workers are lost
MOST_UNDER_WAY = 256  # chunks, or four for each worker if that is more
SECONDS_BETWEEN_CHECKS = 1.0


class _Pools:
    """The pools that a block has opened, by the value of `workers` that asked for each."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self._pools: dict[Workers, WorkerPool] = {}

    def get(self, workers: Workers) -> WorkerPool:
        if workers not in self._pools:
            self._pools[workers] = _new_pool(workers)
        return self._pools[workers]

    def close(self, at_once: bool) -> None:
        for pool in self._pools.values():
            pool.close(at_once)


_KEPT: ContextVar[_Pools | None] = ContextVar("pools", default=None)


def _new_pool(workers: Workers) -> WorkerPool:
    if isinstance(workers, int):
        return ProcessPool(workers)
    if isinstance(workers, str) or is_client(workers):
        return DaskPool(workers)
    return WorkerPool(workers)


@contextmanager
def _pools() -> Iterator[_Pools]:
    """Those that the run keeps, or else new ones, which end with this block."""
    kept = _KEPT.get()
    if kept and kept.process == os.getpid():
        yield kept
        return
    pools = _Pools()
    try:
        yield pools
    except BaseException:
        pools.close(at_once=True)
        raise
    pools.close(at_once=False)


@contextmanager
def keeping_workers() -> Iterator[None]:
    """Within this block, all runners share their workers, which keep their simulators."""
    with _pools() as pools:
        token = _KEPT.set(pools)
        try:
            yield
        finally:
            _KEPT.reset(token)


@contextmanager
def pool_for(workers: Workers, env: object) -> Iterator[WorkerPool | None]:
    """The workers for a source, if any are of use to it."""
    if workers == 1 or not isinstance(env, Environment) or env.batched:
        yield None
        return
    with _pools() as pools:
        yield pools.get(workers)


def worker_count(workers: Workers) -> int:
    """How many chunks they play at once, as far as is known. A cluster is asked."""
    with _pools() as pools:
        return pools.get(workers).count


@contextmanager
def warming_up(workers: Workers, env: object) -> Iterator[None]:
    """Get the workers of `keeping_workers` ready beside this block, which looks into a simulator.

    A cluster is connected to at once, so that a wrong address is refused before any slow step.
    """
    with pool_for(workers, env) as pool, started_if_slow(pool, env):
        yield


@contextmanager
def started_if_slow(pool: WorkerPool | None, env: object) -> Iterator[None]:
    """Start any processes of ours as soon as this block has taken long."""
    recipe = None
    if isinstance(pool, ProcessPool) and not pool.is_started:
        with suppress(CannotBeSent):
            recipe = pool.recipe_for(_unwrapped(env)[0])
    if not (recipe and isinstance(pool, ProcessPool)):
        yield
        return

    def start() -> None:
        with suppress(BrokenExecutor):  # the first chunk finds that out too
            pool.start(recipe)

    timer = threading.Timer(min(SECONDS_BEFORE_WORKERS / 2, threading.TIMEOUT_MAX), start)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


class Dispatcher:
    """Sends chunks to a pool. Without one, all stay in this process."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._pool: WorkerPool | None = None

    def use(self, pool: WorkerPool, env: Environment, findings: Findings) -> None:
        """From now on, the pool's workers may play, in simulators of this environment."""
        self._pool = pool
        self._env, self._wraps = _unwrapped(env)
        self._findings = findings

    def play(self, chunks: Iterable[Chunk[T]]) -> Iterator[ChunkResult[T]]:
        """Each chunk's result, in order."""
        waiting = deque(chunks)
        while waiting:
            try:
                with seeded_global_generators(0):  # it puts the caller's back
                    while waiting and self._stays_here(waiting):
                        yield self._timed(play_chunk(self._simulator, waiting.popleft()))
                yield from map(self._timed, self._play_in_workers(waiting))
            except CannotBeSent as error:
                assert self._pool
                self._pool.warn_of(error)
                self._pool = None

    def _timed(self, result: ChunkResult[T]) -> ChunkResult[T]:
        if isinstance(self._pool, ProcessPool):
            self._pool.seconds_played += result.seconds
            self._pool.seconds_per_episode = result.seconds / result.episodes
        return result

    def _stays_here(self, waiting: deque[Chunk[T]]) -> bool:
        """Whether this process plays the next chunk. It starts workers that will be of use."""
        pool = self._pool
        # Only this process knows the crashes that a supervised run goes on from.
        if pool is None or supervision.crashed:
            return True
        if not isinstance(pool, ProcessPool):
            return False
        if len(waiting) == 1:
            return True
        pace = pool.seconds_per_episode
        # The chunks of a round are of about one size.
        chunk_seconds = (pace or 0) * waiting[0].episodes
        round_seconds = chunk_seconds * len(waiting)
        if pace is not None and round_seconds < SHARE_WORTH_SENDING * SECONDS_BEFORE_WORKERS:
            return True
        if pool.is_started and pace is None:  # they were started since it was slow to examine
            return False
        if not pool.is_started and pool.seconds_played + round_seconds < SECONDS_BEFORE_WORKERS:
            return True
        pool.start(pool.recipe_for(self._env))
        return not pool.is_ready and pool.age + chunk_seconds < SECONDS_BEFORE_WORKERS

    def _play_in_workers(self, waiting: deque[Chunk[T]]) -> Iterator[ChunkResult[T]]:
        """It takes each chunk off `waiting` as it gives its result, and may leave some there."""
        tries = 0
        while waiting and (pool := self._pool):
            try:
                for result in self._results(pool, pool.recipe_for(self._env), list(waiting)):
                    waiting.popleft()
                    tries = 0
                    yield result
            except BrokenExecutor as error:
                tries += 1
                if pool.replace_workers() and tries < MOST_TRIES:
                    log.info("A worker was lost, so its episodes are played again.")
                elif supervision.is_child:
                    # The supervisor can name the seed and the step only of a crash in this process.
                    self._pool = None
                else:
                    raise pool.explained(error) from None

    def _results(
        self, pool: WorkerPool, recipe: Recipe, chunks: list[Chunk[T]]
    ) -> Iterator[ChunkResult[T]]:
        """Each chunk's result in order, so that the first error is the same as in one process."""
        orders = [Order(chunk, self._wraps, self._findings) for chunk in chunks]
        most = max(MOST_UNDER_WAY, 4 * pool.count)
        under_way: dict[Future[ChunkResult[T] | None], int] = {}
        finished: dict[int, Future[ChunkResult[T] | None]] = {}
        sent = 0
        try:
            for wanted in range(len(orders)):
                while wanted not in finished:
                    while sent < min(len(orders), wanted + most):
                        under_way[pool.send(recipe, orders[sent])] = sent
                        sent += 1
                    done, _ = wait(under_way, SECONDS_BETWEEN_CHECKS, FIRST_COMPLETED)
                    if not done:
                        pool.check()
                    for future in done:
                        i = under_way.pop(future)
                        if _asks_for_the_environment(future):
                            under_way[pool.send(recipe, orders[i], is_asked_for=True)] = i
                        else:
                            finished[i] = future
                result = pool.result_of(finished.pop(wanted))
                assert result
                yield result
        finally:
            pool.abandon(under_way)


def _asks_for_the_environment(future: Future[Any]) -> bool:
    return not future.cancelled() and future.exception() is None and future.result() is None


def _unwrapped(env: Any) -> tuple[Environment, tuple[Wrap, ...]]:
    """The innermost environment, and its wrappers from there outwards."""
    if not isinstance(env, WrappedEnvironment):
        return env, ()
    innermost, wraps = _unwrapped(env.inner)
    return innermost, (*wraps, env.wrap)
