"""The one way to play episodes. Each chunk has its seed, so workers never change the result."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from math import inf
from typing import Any, Self, TypeVar

from rl.data.findings import Fault, Findings
from rl.data.task import Task
from rl.data.transitions import Transitions, concatenate
from rl.envs.base import Environment, Simulator
from rl.errors import InputError
from rl.ops.seeds import derive
from rl.progress import Progress
from rl.rollouts.allowances import steps_to_examine
from rl.rollouts.chunks import Chunk, ChunkResult
from rl.rollouts.executors import Dispatcher, Workers
from rl.rollouts.loop import roll_out
from rl.rollouts.players import Strategy
from rl.rollouts.workers import SimulatorRecipe
from rl.types import Array

T = TypeVar("T")


class Runner:
    """Plays episodes of an environment, which it opens and examines. Use it in a `with` block.

    `workers` is a number of processes, or any `concurrent.futures.Executor`. `max_steps` is the
    cap on the whole run's steps, under which the examination is brief.
    """

    failures = 0  # episodes of `play` and `play_each` that failed, and count at the greatest cost

    def __init__(
        self, env: Environment, workers: Workers = 1, max_steps: float | None = None
    ) -> None:
        self.simulator = env.open()
        self._closes_simulator = True
        if max_steps and self.simulator.steps_idle_copies:
            raise InputError(
                "max_steps cannot cap a VectorEnv, which steps all its copies when only some are "
                "needed. Leave it out, or give a single environment."
            )
        self.findings = self.simulator.examine(
            max_steps is not None, None, steps_to_examine(max_steps)
        )
        # A worker's new instance of an environment that remembers would have another past.
        stays_here = env.batched or self.findings.has(Fault.REMEMBERS)
        recipe = None if stays_here else SimulatorRecipe(env, self.findings)
        self._dispatcher = Dispatcher(self.simulator, recipe, workers)

    @classmethod
    def on(cls, simulator: Simulator) -> Self:
        """A runner in this process, for a simulator that the caller has opened and will close."""
        runner = cls.__new__(cls)
        runner.simulator = simulator
        runner._closes_simulator = False
        runner._dispatcher = Dispatcher(simulator)
        return runner

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._dispatcher.close(at_once=error_type is not None)
        if self._closes_simulator:
            self.simulator.close()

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
        digests: list[T] = []
        played = 0
        steps_left = max_steps
        while True:
            affordable = steps_left / (self.task.horizon or 1)
            end = int(min(episodes, played + affordable))
            if end <= played:
                return digests
            for result in self._results(self._chunks(strategy, played, end, seed, digest)):
                digests.append(result.digest)
                played += result.episodes
                steps_left -= result.steps
                if progress:
                    progress.advance(result.episodes)

    def play_each(
        self,
        strategies: Sequence[Strategy],
        episodes: int,
        seed: int,
        digest: Callable[[Transitions], T],
    ) -> list[list[T]]:
        """`play` for several strategies with the same seed, which workers can share out."""
        by_strategy = [self._chunks(each, 0, episodes, seed, digest) for each in strategies]
        results = list(self._results(list(chain.from_iterable(by_strategy))))
        digests = (result.digest for result in results)
        return [list(islice(digests, len(chunks))) for chunks in by_strategy]

    def play_here(self, strategy: Strategy, episodes: int, seed: int) -> Transitions:
        """The episodes of `play`, all in this process, for a player that keeps notes."""
        chunks = self._chunks(strategy, 0, episodes, seed, lambda batch: batch)
        results = Dispatcher(self.simulator).play(chunks)
        return concatenate([result.digest for result in results])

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

    def _chunks(
        self,
        strategy: Strategy,
        first: int,
        end: int,
        seed: int,
        digest: Callable[[Transitions], T],
    ) -> list[Chunk[T]]:
        size = self.capacity
        return [
            Chunk(strategy, min(size, end - start), derive(seed, start), digest)
            for start in range(first, end, size)
        ]

    def _results(self, chunks: list[Chunk[T]]) -> Iterator[ChunkResult[T]]:
        for result in self._dispatcher.play(chunks):
            self.failures += result.failures
            yield result
