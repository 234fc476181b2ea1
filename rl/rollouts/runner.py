"""Playing many episodes in chunks. Each has its own seed, so workers never change the result."""

import logging
import re
import signal
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import chain
from math import inf
from time import monotonic
from typing import Any, Self, TypeVar

from loky import BrokenProcessPool, ProcessPoolExecutor

from rl import supervision
from rl.data.generators import seed_global_generators
from rl.data.transitions import Transitions, concatenate
from rl.data.words import listed
from rl.envs.base import Environment, Simulator
from rl.envs.findings import Fault, Findings
from rl.errors import InputError
from rl.ops.process_state import seeded_global_generators
from rl.ops.seeds import derive
from rl.ops.threads import ONE_THREAD, end_with_parent
from rl.progress import Progress
from rl.rollouts.loop import roll_out
from rl.rollouts.players import Strategy

log = logging.getLogger(__name__)

T = TypeVar("T")
Chunk = tuple[Strategy, int, int]  # with its episodes and its seed

SECONDS_BEFORE_WORKERS = 2.0  # they take about this long to start


class Runner:
    def __init__(self, env: Environment, workers: int = 1, max_steps: float | None = None) -> None:
        self._env, self._workers = env, 1 if env.batched else workers
        self._simulator = env.open()
        self.task = self._simulator.task
        if max_steps and self._simulator.steps_idle_copies:
            raise InputError(
                "max_steps cannot cap a VectorEnv, which steps all its copies when only some are "
                "needed. Leave it out, or give a single environment."
            )
        self.findings = self._simulator.examine(brief=max_steps is not None)
        if self.findings.has(Fault.REMEMBERS):  # a new worker would have another past
            self._workers = 1
        self.failures = 0  # episodes that failed, and count at the greatest cost
        self._pool: ProcessPoolExecutor | None = None
        self._seconds_spent = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=kind is not None)
        self._simulator.close()

    def first_env(self) -> Any:
        return self._simulator.first_env()

    def play(
        self,
        strategy: Strategy,
        episodes: int,
        seed: int,
        digest: Callable[[Transitions], T],
        progress: Progress | None = None,
        max_steps: float = inf,
    ) -> list[T]:
        """What `digest` makes of each chunk of episodes. Workers receive it and `strategy`.

        An episode starts only if it could run to the horizon within `max_steps`.
        """
        at, digests = 0, []
        while (end := int(min(episodes, at + max_steps / (self.task.horizon or 1)))) > at:
            chunks = self._chunks(strategy, at, end, seed)
            found = self._digests(partial(_counted, digest), chunks)
            for (_, count, _), (steps, one) in zip(chunks, found, strict=True):
                digests.append(one)
                at, max_steps = at + count, max_steps - steps
                if progress:
                    progress.advance(count)
        return digests

    def play_each(
        self,
        strategies: Sequence[Strategy],
        episodes: int,
        seed: int,
        digest: Callable[[Transitions], T],
    ) -> list[list[T]]:
        """`play` for several strategies with the same seed, which workers can share out."""
        each = [self._chunks(strategy, 0, episodes, seed) for strategy in strategies]
        found = iter(list(self._digests(digest, list(chain.from_iterable(each)))))
        return [[next(found) for _ in chunks] for chunks in each]

    def play_here(self, strategy: Strategy, episodes: int, seed: int) -> Transitions:
        """A few episodes in this process, for a player that keeps notes."""
        chunks = self._chunks(strategy, 0, episodes, seed)
        with seeded_global_generators(0):
            return concatenate([_played(self._simulator, each) for each in chunks])

    def _chunks(self, strategy: Strategy, first: int, end: int, seed: int) -> list[Chunk]:
        size = self._simulator.capacity
        return [(strategy, min(size, end - i), derive(seed, i)) for i in range(first, end, size)]

    def _digests(self, digest: Callable[[Transitions], T], chunks: list[Chunk]) -> Iterator[T]:
        left = list(chunks)
        with seeded_global_generators(0):  # it puts the caller's back
            while left and (self._workers == 1 or self._seconds_spent < SECONDS_BEFORE_WORKERS):
                began = monotonic()
                failures, one = _digested(self._simulator, digest, left.pop(0))
                self.failures += failures
                yield one
                self._seconds_spent += monotonic() - began
        if not left:
            return
        if self._pool is None:
            log.debug("starting %d workers", self._workers)
            # loky, unlike multiprocessing, can send a class from a notebook cell, and does not
            # run the user's script again in each worker.
            self._pool = ProcessPoolExecutor(
                self._workers,
                initializer=_begin_worker,
                initargs=(self._env, self.findings),
                env=ONE_THREAD,
            )
        done = 0
        try:
            for failures, one in self._pool.map(partial(_work, digest), left):
                self.failures += failures
                yield one
                done += 1
        except BrokenProcessPool as error:
            if not supervision.is_child:
                signals = listed(re.findall(r"SIG[A-Z]+(?=\()", str(error))) or "no signal"
                raise InputError(
                    f"A simulator's worker process died ({signals}). Run with workers=1 from the "
                    "command line to see its seed and step."
                ) from None
            # The supervisor can name the seed and the step only of a crash in this process.
            self._workers = 1
            yield from self._digests(digest, left[done:])


def _played(simulator: Simulator, chunk: Chunk) -> Transitions:
    """Code that draws from the global generators then plays alike in any process."""
    strategy, episodes, seed = chunk
    seed_global_generators(derive(seed, "global generators") % 2**32)
    return roll_out(simulator, strategy, episodes, seed)


def _digested(
    simulator: Simulator, digest: Callable[[Transitions], T], chunk: Chunk
) -> tuple[int, T]:
    """How many of the chunk's episodes failed, and its digest."""
    before = simulator.failures
    batch = _played(simulator, chunk)
    return simulator.failures - before, digest(batch)


def _counted(digest: Callable[[Transitions], T], batch: Transitions) -> tuple[int, T]:
    return len(batch), digest(batch)


_worker_env: Environment
_worker_findings: Findings


def _begin_worker(env: Environment, findings: Findings) -> None:
    global _worker_env, _worker_findings
    _worker_env, _worker_findings = env, findings
    end_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it too, and ends us


@cache
def _worker_simulator() -> Simulator:
    (simulator := _worker_env.open()).examine(known=_worker_findings)
    return simulator


def _work(digest: Callable[[Transitions], T], chunk: Chunk) -> tuple[int, T]:
    return _digested(_worker_simulator(), digest, chunk)
