"""What runs in a worker. Each worker builds one simulator, and keeps it from stage to stage."""

import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.util import Finalize
from typing import Generic, TypeVar
from uuid import UUID

from rl.data.findings import Findings
from rl.envs.base import Environment, Simulator
from rl.envs.user_code import user_errors
from rl.ops.process_state import one_thread, seeded_global_generators
from rl.ops.threads import end_with_parent
from rl.rollouts.chunks import Chunk, ChunkResult, play_chunk
from rl.rollouts.parcels import Parcel

T = TypeVar("T")
Wrap = Callable[[Simulator], Simulator]


@dataclass(frozen=True)
class Recipe:
    """An environment without its wrappers."""

    key: UUID  # the same in each copy that a worker receives
    env: Parcel[Environment] | None  # a large one is left out where the worker should have it


@dataclass(frozen=True)
class Order(Generic[T]):
    """A chunk, with all that makes a recipe's simulator like the runner's."""

    chunk: Chunk[T]
    wraps: tuple[Wrap, ...]  # from the innermost out
    findings: Findings  # so that a worker examines nothing


class _Worker(threading.local):
    """What one worker, be it a process or a thread, keeps between chunks."""

    _key: UUID | None = None
    _env: Environment | None = None
    _simulator: Simulator | None = None
    _findings: Findings | None = None

    def adopt(self, recipe: Recipe) -> bool:
        """Play by this recipe from now on. It cannot if it has never seen the environment."""
        if recipe.key == self._key:
            return True
        if recipe.env is None:
            return False
        self._key = None
        self.close()
        with user_errors("Loading the environment in a worker"):
            self._env = recipe.env.open()
        self._key = recipe.key
        return True

    def simulator(self) -> Simulator:
        assert self._env
        if self._simulator is None:
            self._simulator = self._env.open()
        return self._simulator

    def play(self, parcel: Parcel[Order[T]]) -> ChunkResult[T]:
        with user_errors("Loading the policy in a worker"):
            order = parcel.open()
        if self._findings not in (None, order.findings):
            self.close()
        simulator = self.simulator()
        self._findings = order.findings
        simulator.examine(known=order.findings)
        for wrap in order.wraps:
            simulator = wrap(simulator)
        return play_chunk(simulator, order.chunk)

    def close(self) -> None:
        previous = self._simulator
        self._simulator = None
        self._findings = None
        if previous:
            previous.close()


_worker = _Worker()
# Threads share the global generators, from which an environment or a policy may draw.
_turn = threading.Lock()


def packed(value: T, with_code: bool) -> Parcel[T]:
    """A parcel, made while no thread plays, since one could fill the value's caches meanwhile."""
    with _turn:
        return Parcel(value, with_code)


def play_in_our_worker(recipe: Recipe, order: Parcel[Order[T]]) -> ChunkResult[T] | None:
    """Play a chunk in a process that `prepare_worker` began. None asks for the environment."""
    return _worker.play(order) if _worker.adopt(recipe) else None


def play_in_any_worker(recipe: Recipe, order: Parcel[Order[T]]) -> ChunkResult[T] | None:
    """The same in a worker that nobody has prepared. The threads of a process take turns."""
    with _turn, one_thread(), seeded_global_generators(0):
        return play_in_our_worker(recipe, order)


def warm_up(recipe: Recipe) -> None:
    """Import the simulator, and build its first instance."""
    with suppress(Exception):  # the first chunk meets the same error, and reports it
        _worker.adopt(recipe)
        _worker.simulator()


def prepare_worker() -> None:
    """Begin a worker process of ours."""
    end_with_parent()
    Finalize(None, _worker.close, exitpriority=0)  # a worker process runs nothing from `atexit`
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it too, and ends us
    # loky replaces a worker that grows by 300 MB, as one does that builds copies of a simulator.
    vars(sys.modules["loky.process_executor"])["_MAX_MEMORY_LEAK_SIZE"] = sys.maxsize
