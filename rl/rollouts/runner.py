"""The one way to play episodes. Each chunk has its seed, so workers never change the result."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import Any, Generic, Self, TypeVar

import numpy as np

from rl.data.context import Workers
from rl.data.findings import Fault, Findings
from rl.data.task import Task
from rl.data.transitions import Transitions, concatenate
from rl.envs.base import Environment, Simulator
from rl.envs.scenarios import Order
from rl.errors import InputError
from rl.ops.seeds import derive
from rl.progress import Progress
from rl.rollouts.allowances import steps_to_examine
from rl.rollouts.chunks import Chunk, ChunkResult
from rl.rollouts.cutting import Cutter
from rl.rollouts.executors import Dispatcher, pool_for, started_if_slow
from rl.rollouts.loop import roll_out
from rl.rollouts.metering import stopwatch
from rl.rollouts.players import Strategy
from rl.types import Array

T = TypeVar("T")


@dataclass(frozen=True)
class Request(Generic[T]):
    """Episodes to play. Those with the same seed and number meet the same luck."""

    strategy: Strategy  # workers receive it, and `digest`
    episodes: int
    seed: int
    digest: Callable[[Transitions], T]  # what to keep of each chunk of episodes
    max_steps: float = inf  # an episode starts only if it could run to the horizon within these
    first: int = 0  # the number of the first episode, for going on from an earlier request
    order: Order | None = None  # of any scenarios; by default it is that for training


@dataclass
class Played(Generic[T]):
    """What came of a request."""

    digests: list[T] = field(default_factory=list)  # of its chunks, in order
    episodes: int = 0
    steps: int = 0
    failures: int = 0

    def add(self, result: ChunkResult[T]) -> None:
        self.digests.append(result.digest)
        self.episodes += result.episodes
        self.steps += result.steps
        self.failures += result.failures


def whole(batch: Transitions) -> Transitions:
    """The digest that keeps everything."""
    return batch


class Runner:
    """Plays episodes of an environment, which it opens and examines. Use it in a `with` block.

    `max_steps` is the cap on the whole run's steps. Under one, the examination is brief and chunks
    are small.
    """

    failures = 0  # episodes of any request that failed, and count at the greatest cost

    def __init__(
        self, env: Environment, workers: Workers = 1, max_steps: float | None = None
    ) -> None:
        self._max_steps = max_steps
        with ExitStack() as held:
            pool = held.enter_context(pool_for(workers, env))
            with started_if_slow(pool, env):
                self.simulator = env.open()
                held.callback(self.simulator.close)
                if max_steps and self.simulator.steps_idle_copies:
                    raise InputError(
                        "max_steps cannot cap a VectorEnv, which steps all its copies when only "
                        "some are needed. Leave it out, or give a single environment."
                    )
                self.findings = self.simulator.examine(
                    max_steps is not None, None, steps_to_examine(max_steps)
                )
            self._dispatcher = Dispatcher(self.simulator)
            # A worker's new instance of an environment that remembers would have another past.
            if pool and not self.findings.has(Fault.REMEMBERS):
                self._dispatcher.use(pool, env, self.findings)
            self._held = held.pop_all()

    @classmethod
    def on(cls, simulator: Simulator) -> Self:
        """A runner in this process, for a simulator that the caller has opened and will close."""
        runner = cls.__new__(cls)
        runner.simulator = simulator
        runner._max_steps = None
        runner._held = ExitStack()
        runner._dispatcher = Dispatcher(simulator)
        return runner

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._held.__exit__(*error)

    def close(self) -> None:
        self._held.close()

    @cached_property
    def findings(self) -> Findings:
        """The assumptions that the simulator breaks."""
        return self.simulator.examine()

    @property
    def task(self) -> Task:
        return self.simulator.task

    @property
    def capacity(self) -> int:
        """How many episodes the simulator plays side by side."""
        return self.simulator.capacity

    def first_env(self) -> Any:
        """The Gymnasium environment behind the first episode, if there is one."""
        return self.simulator.first_env()

    def evened(self, episodes: int) -> int:
        """The size of a round, raised by one if two workers could not otherwise share it."""
        return episodes + episodes % 2 if self._cutter.is_shared_evenly(episodes) else episodes

    def play_all(
        self, requests: Sequence[Request[T]], progress: Progress | None = None
    ) -> list[Played[T]]:
        """Play several requests at once, so that workers can share out all their episodes."""
        outcomes = [Played[T]() for _ in requests]
        stop = stopwatch(counts=not self.simulator.is_model)
        # Episodes that end early leave steps over, for a further round.
        while any(rounds := list(map(self._affordable, requests, outcomes))):
            is_alone = sum(map(bool, rounds)) == 1
            chunks: list[Chunk[T]] = []
            owners: list[Played[T]] = []
            for request, outcome, numbers in zip(requests, outcomes, rounds, strict=True):
                for piece in self._cutter.cut(numbers, is_alone):
                    chunk = self._chunk(
                        request.strategy, piece, request.seed, request.digest, request.order
                    )
                    chunks.append(chunk)
                    owners.append(outcome)
            for owner, result in zip(owners, self._dispatcher.play(chunks), strict=True):
                owner.add(result)
                self.failures += result.failures
                if progress:
                    progress.advance(result.episodes)
        stop(sum(each.episodes for each in outcomes), sum(each.steps for each in outcomes))
        return outcomes

    def play(
        self,
        strategy: Strategy,
        episodes: int,
        seed: int,
        digest: Callable[[Transitions], T],
        progress: Progress | None = None,
        max_steps: float = inf,
    ) -> list[T]:
        """The digests of one `Request`."""
        request = Request(strategy, episodes, seed, digest, max_steps)
        return self.play_all([request], progress)[0].digests

    def play_each(
        self,
        strategies: Sequence[Strategy],
        episodes: int | Sequence[int],
        seed: int,
        digest: Callable[[Transitions], T],
        progress: Progress | None = None,
        max_steps: float = inf,
    ) -> list[list[T]]:
        """`play` for several strategies with the same seed, and with one count or one for each.

        They share `max_steps` in proportion to their counts.
        """
        counts = np.broadcast_to(episodes, len(strategies)).tolist()
        total = sum(counts)
        requests = [
            Request(strategy, count, seed, digest, max_steps * count / total if count else 0)
            for strategy, count in zip(strategies, counts, strict=True)
        ]
        return [played.digests for played in self.play_all(requests, progress)]

    def play_noted(
        self,
        strategy_for: Callable[[slice], Strategy],
        episodes: int,
        seed: int,
        stays_here: bool = False,
    ) -> tuple[Transitions, list[Any]]:
        """Episodes that each have instructions of their own, and the players' notes, in order.

        `strategy_for` gives the strategy for a slice of the episodes. A player's notes are what its
        method `notes` returns after its last step. With `stays_here`, no worker plays.
        """
        chunks = [
            self._chunk(strategy_for(slice(piece.start, piece.stop)), piece, seed, whole)
            for piece in self._cutter.cut(range(episodes), is_alone=True, evenly=True)
        ]
        dispatcher = Dispatcher(self.simulator) if stays_here else self._dispatcher
        stop = stopwatch(counts=not self.simulator.is_model)
        results = list(dispatcher.play(chunks))
        stop(episodes, sum(each.steps for each in results))
        return concatenate([each.digest for each in results]), [each.notes for each in results]

    def play_here(self, strategy: Strategy, episodes: int, seed: int) -> Transitions:
        """The episodes of `play`, all in this process, for a player that cannot be sent."""
        pieces = self._cutter.cut(range(episodes), is_alone=True)
        chunks = [self._chunk(strategy, piece, seed, whole) for piece in pieces]
        return concatenate([result.digest for result in Dispatcher(self.simulator).play(chunks)])

    def play_batch(
        self,
        strategy: Strategy,
        episodes: int,
        seed: int,
        show: Callable[[Array | str], None] | None = None,
    ) -> Transitions:
        """At most `capacity` episodes side by side, in this process, with exactly this seed.

        It leaves the global generators to the caller. `show` receives what the simulator renders.
        """
        return roll_out(self.simulator, strategy, episodes, seed, show)

    @cached_property
    def _cutter(self) -> Cutter:
        return Cutter.of(self.simulator, self._max_steps)

    def _affordable(self, request: Request[T], played: Played[T]) -> range:
        """The numbers of a request's next episodes, all of which could run to the horizon."""
        affordable = (request.max_steps - played.steps) / (self.task.horizon or 1)
        end = int(min(request.episodes, played.episodes + affordable))
        return range(request.first + played.episodes, request.first + end)

    def _chunk(
        self,
        strategy: Strategy,
        numbers: range,
        seed: int,
        digest: Callable[[Transitions], T],
        order: Order | None = None,
    ) -> Chunk[T]:
        episode_seeds = self._cutter.episode_seeds(seed, numbers)
        listed = self.simulator.scenarios
        scenarios = (order or listed.for_training)(seed, numbers) if listed else None
        chunk_seed = derive(seed, numbers.start)
        return Chunk(strategy, numbers, chunk_seed, episode_seeds, digest, scenarios)
