"""Workers that last for a whole run: processes of ours, or those of an executor that was given."""

import logging
import re
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, Executor, Future
from time import monotonic
from typing import Any, TypeVar
from uuid import uuid4

from rl.data.words import listed
from rl.envs.base import Environment
from rl.errors import InputError, Interrupted
from rl.ops.threads import ONE_THREAD, allowed_cores
from rl.rollouts.chunks import ChunkResult
from rl.rollouts.parcels import CannotBeSent
from rl.rollouts.workers import (
    Order,
    Recipe,
    packed,
    play_in_any_worker,
    play_in_our_worker,
    prepare_worker,
    warm_up,
)

log = logging.getLogger(__name__)

T = TypeVar("T")

SMALL_ENVIRONMENT = 100_000  # bytes; it then goes with every chunk


class WorkerPool:
    """The workers of an executor that its owner shuts down. They may be on other machines."""

    sends_code = True
    _play: Callable[..., Any] = staticmethod(play_in_any_worker)

    def __init__(self, executor: Executor | None) -> None:
        self._executor = executor
        self._recipes: list[tuple[Environment, Recipe]] = []
        self._last_recipe: Recipe | None = None
        self._times_sent = 0  # of that recipe
        self._has_warned = False

    @property
    def count(self) -> int:
        """How many workers it has, as far as is known."""
        return getattr(self._executor, "_max_workers", None) or allowed_cores()

    def _submit(self, task: Callable[..., T], *arguments: Any) -> Future[T]:
        assert self._executor
        return self._executor.submit(task, *arguments)

    def recipe_for(self, env: Environment) -> Recipe:
        """The same one for the same environment, so that workers keep their instances of it."""
        for known, recipe in self._recipes:
            if known is env:
                return recipe
        parcel = packed(env, self.sends_code)
        alike = (each for _, each in self._recipes if each.env and each.env.is_like(parcel))
        recipe = next(alike, None) or Recipe(uuid4(), parcel)
        self._recipes.append((env, recipe))
        return recipe

    def send(
        self, recipe: Recipe, order: Order[T], is_asked_for: bool = False
    ) -> Future[ChunkResult[T] | None]:
        """Have a chunk played. A large environment goes only with the first few, or on request."""
        assert recipe.env
        self._times_sent = self._times_sent + 1 if recipe is self._last_recipe else 1
        self._last_recipe = recipe
        is_large = recipe.env.size > SMALL_ENVIRONMENT
        if is_large and not is_asked_for and self._times_sent > 2 * self.count:
            recipe = Recipe(recipe.key, None)
        return self._submit(self._play, recipe, packed(order, self.sends_code))

    def warn_of(self, error: CannotBeSent) -> None:
        """Say once that episodes stay in this process, though the workers would be of use."""
        if not self._has_warned:
            log.warning(
                "warning: The workers stay idle, since the simulator or the policy cannot be sent "
                "to them: %s. Give a class or a function that builds all that it needs.",
                error,
            )
        self._has_warned = True

    def result_of(self, future: Future[T]) -> T:
        """What a finished task gave. It raises `BrokenExecutor` if workers were lost."""
        return future.result()

    def check(self) -> None:
        """Raise an error if waiting any longer would be in vain."""

    def replace_workers(self) -> bool:
        """Start anew after a `BrokenExecutor`, if it can."""
        return False

    def explained(self, error: BrokenExecutor) -> InputError:
        """The error for workers that are lost for good."""
        return Interrupted(
            f"The executor that was given as `workers` is broken: {error} If the simulator "
            "crashes, run with workers=1 from the command line to see its seed and step."
        )

    def abandon(self, futures: Iterable[Future[Any]]) -> None:
        """Be told that nobody waits for these any more."""
        for future in futures:
            future.cancel()

    def close(self, at_once: bool = False) -> None:
        """End whatever it started. `at_once` does not wait for that to finish its work."""


class ProcessPool(WorkerPool):
    """Processes on this machine, which start only when they are first needed."""

    sends_code = False
    _play = staticmethod(play_in_our_worker)

    def __init__(self, count: int) -> None:
        super().__init__(None)
        self._count = count
        self._starting = threading.Lock()
        self._warming: list[Future[None]] = []
        self._started_at = 0.0
        # What the run has seen of its simulator's speed, which decides whether they are needed.
        self.seconds_played = 0.0
        self.seconds_per_episode: float | None = None

    @property
    def count(self) -> int:
        return self._count

    @property
    def is_started(self) -> bool:
        return self._executor is not None

    @property
    def is_ready(self) -> bool:
        """Whether a worker has built its simulator."""
        return any(future.done() for future in self._warming)

    @property
    def age(self) -> float:
        """The seconds since its workers were started."""
        return monotonic() - self._started_at

    def start(self, recipe: Recipe) -> None:
        """Start the workers, unless that has been done, and let them warm up meanwhile."""
        # loky, unlike multiprocessing, does not run the user's script again in each worker.
        from loky import ProcessPoolExecutor

        with self._starting:
            if self.is_started:
                return
            log.debug("starting %d workers", self._count)
            self._started_at = monotonic()
            self._executor = ProcessPoolExecutor(
                self._count, initializer=prepare_worker, env=ONE_THREAD
            )
            self._warming = [self._submit(warm_up, recipe) for _ in range(self._count)]

    def send(
        self, recipe: Recipe, order: Order[T], is_asked_for: bool = False
    ) -> Future[ChunkResult[T] | None]:
        self.start(recipe)
        return super().send(recipe, order, is_asked_for)

    def replace_workers(self) -> bool:
        self.close(at_once=True)
        return True

    def explained(self, error: BrokenExecutor) -> InputError:
        # loky gives the workers' exit codes only in its message.
        signals = re.findall(r"SIG[A-Z]+(?=\()", str(error))
        kind = Interrupted if "SIGKILL" in signals else InputError
        return kind(
            f"A simulator's worker process died ({listed(signals) or 'no signal'}) each time that "
            "it played the same episodes. Run with workers=1 from the command line to see their "
            "seed and step."
        )

    def abandon(self, futures: Iterable[Future[Any]]) -> None:
        """They are left alone, since loky cannot kill the workers of cancelled tasks cleanly."""

    def close(self, at_once: bool = False) -> None:
        executor: Any = self._executor
        self._executor = None
        self._last_recipe = None
        if executor:
            is_warm = all(future.done() for future in self._warming)
            executor.shutdown(kill_workers=at_once or not is_warm)
